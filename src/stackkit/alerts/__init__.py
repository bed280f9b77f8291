"""One message when a run fails for good, and one when it misses its deadline.

Importing this package imports nothing of Airflow, so that other services can use `send`.
"""

from datetime import timedelta
from typing import Any

from stackkit.alerts.delivery import send

__all__ = ["DEFAULT_DEADLINE", "dag_arguments", "send"]

DEFAULT_DEADLINE = timedelta(hours=6)


def dag_arguments(deadline: timedelta | None = DEFAULT_DEADLINE, *, cron: str = "0 0 * * *") -> dict[str, Any]:
    """Return the DAG keyword arguments that switch alerts on.

    `deadline` is how long a run may take from being queued; None means as long as it likes.
    `cron` is the DAG's schedule, by which a deadline alert names the day or hour.
    """
    from stackkit.alerts.deadline import deadline_alert
    from stackkit.alerts.failure import alert_failure

    arguments: dict[str, Any] = {"on_failure_callback": alert_failure}
    if deadline is not None:
        arguments["deadline"] = deadline_alert(deadline, cron)
    return arguments
