"""The alert for a run that is late. The scheduler watches the clock and the triggerer sends."""

import asyncio
import logging
import os
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk.definitions.callback import AsyncCallback
from airflow.sdk.definitions.deadline import BaseDeadlineReference, DeadlineAlert

from stackkit.alerts import private
from stackkit.alerts.delivery import send
from stackkit.alerts.urls import log_url, run_url

log = logging.getLogger(__name__)

UNFINISHED_RUN = ("queued", "running")
ACTIVE_TASK = (
    "scheduled",
    "queued",
    "running",
    "deferred",
    "up_for_retry",
    "up_for_reschedule",
    "awaiting_input",
)
TASKS_SHOWN = 5


class QueuedUnlessBackfill(BaseDeadlineReference):
    """The moment a run could first have started. A backfill's runs get no deadline at all.

    Airflow's own DAGRUN_QUEUED_AT fires for the days that wait their turn in a long backfill, and in
    Airflow 3.3.2 clearing a run raises TypeError while such a deadline is pending.
    """

    required_kwargs = frozenset({"dag_id", "run_id"})

    def _evaluate_with(self, *, session: Any, dag_id: str, run_id: str) -> datetime | None:
        # Called where the run is created, which has the database.
        from airflow.models import DagRun
        from sqlalchemy import select

        columns = select(DagRun.run_type, DagRun.queued_at, DagRun.run_after)
        run = session.execute(columns.where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)).one_or_none()
        if run is None or run.run_type == "backfill" or run.queued_at is None:
            return None
        start: datetime = max(run.queued_at, run.run_after)
        return start


def deadline_alert(allowed: timedelta, cron: str) -> DeadlineAlert:
    if not isinstance(allowed, timedelta) or allowed <= timedelta(0):
        raise ValueError(f"deadline must be a positive timedelta, or None for no deadline, not {allowed!r}.")
    return DeadlineAlert(
        name="Run finished",
        reference=QueuedUnlessBackfill(),
        interval=allowed,
        callback=AsyncCallback(alert_if_late, kwargs={"allowed_seconds": allowed.total_seconds(), "cron": cron}),
    )


async def alert_if_late(context: dict[str, Any], allowed_seconds: float, cron: str) -> None:
    run = context["dag_run"]
    # Airflow also calls this for a run that failed in time, and for one that a backfill has taken over.
    if run["state"] not in UNFINISHED_RUN or run["run_type"] == "backfill":
        return

    # Clearing a run queues it again but leaves the deadline where it was. The new attempt gets its full time.
    allowed = timedelta(seconds=allowed_seconds)
    queued_at = datetime.fromisoformat(run["queued_at"] or run["run_after"])
    remaining = queued_at + allowed - datetime.now(UTC)
    if remaining > timedelta(0):
        await asyncio.sleep(remaining.total_seconds())
        if await asyncio.to_thread(private.run_state, run["dag_id"], run["dag_run_id"]) not in UNFINISHED_RUN:
            return

    await asyncio.to_thread(_alert, run, allowed, cron)


def _alert(run: dict[str, Any], allowed: timedelta, cron: str) -> None:
    dag_id, run_id = run["dag_id"], run["dag_run_id"]
    day = _day(run, cron)
    lines = [
        f"DAG: {dag_id}",
        f"Day: {day}",
        f"Run: {run_url(dag_id, run_id)}",
        f"The run has not finished {allowed} (h:mm:ss) after it was queued. It carries on.",
    ]
    if run["state"] == "queued":
        lines.append("It had not even started: the DAG is paused, or earlier runs fill max_active_runs.")
    for key, state in _active_tasks(dag_id, run_id)[:TASKS_SHOWN]:
        lines += ["", f"Task: {key} ({state})"]
        # Such a key may be a mapped instance or a plain task, and the triggerer has no DAG to ask.
        if not key.rpartition("_")[2].isdecimal():
            lines.append(f"Log: {log_url(dag_id, run_id, key)}")
    send(f"{dag_id} missed its deadline for {day}", "\n".join(lines))


def _day(run: dict[str, Any], cron: str) -> str:
    from stackkit.periods import Cadence

    cadence = Cadence(cron, os.environ.get("STACK_TIMEZONE") or "UTC")
    logical_date = datetime.fromisoformat(run["logical_date"]) if run["logical_date"] else None
    return cadence.label(cadence.period_of_run(logical_date, datetime.fromisoformat(run["run_after"])))


def _active_tasks(dag_id: str, run_id: str) -> list[tuple[str, str]]:
    try:
        states = private.task_states(dag_id, run_id)
    except Exception:
        # An alert with less in it is better than none.
        log.exception("Could not look up which tasks are unfinished.")
        return []
    return sorted((key, state) for key, state in states.items() if state in ACTIVE_TASK)
