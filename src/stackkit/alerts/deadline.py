"""A run's deadline, declared as Airflow's own so that its UI shows it. The keeper finds the late runs.

Serialised DAGs and stored deadlines hold the paths of `QueuedUnlessBackfill` and `alert_if_late`.
"""

import logging
from datetime import datetime, timedelta
from typing import Any

# Airflow exports these, but its type stubs leave them out.
from airflow.sdk import AsyncCallback, BaseDeadlineReference, DeadlineAlert  # type: ignore[attr-defined]

from stackkit.airflow_compat.alerts import queued_unless_backfill
from stackkit.alerts.sending import on_stack

log = logging.getLogger(__name__)


class QueuedUnlessBackfill(BaseDeadlineReference):
    """The moment a run could first have started. A backfill's runs get no deadline at all.

    Airflow's own DAGRUN_QUEUED_AT fires for the days that wait their turn in a long backfill, and in
    Airflow 3.3.2 clearing a run raises TypeError while such a deadline is pending.
    """

    required_kwargs = frozenset({"dag_id", "run_id"})

    def _evaluate_with(self, *, session: Any, dag_id: str, run_id: str) -> datetime | None:
        return queued_unless_backfill(session, dag_id, run_id)


def deadline_alert(allowed: timedelta) -> DeadlineAlert:
    if not isinstance(allowed, timedelta) or allowed <= timedelta(0):
        raise ValueError(f"deadline must be a positive timedelta, or None for no deadline, not {allowed!r}.")
    return DeadlineAlert(
        name="Run finished", reference=QueuedUnlessBackfill(), interval=allowed, callback=AsyncCallback(alert_if_late)
    )


async def alert_if_late(context: dict[str, Any], **stored: Any) -> None:
    """Airflow insists on a callback. On the stack it has nothing to do."""
    run = context["dag_run"]
    if not on_stack() and run["state"] in ("queued", "running"):
        message = "ALERT: %s %s missed its deadline. Delivering alerts needs the stack's keeper."
        log.error(message, run["dag_id"], run["dag_run_id"])
