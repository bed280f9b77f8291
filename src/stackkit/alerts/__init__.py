"""Deadlines, and alerts of your own. The keeper finds failed runs by itself, and delivers every alert.

Importing this package imports nothing of Airflow, so that any service can use `send`.
"""

from datetime import timedelta
from typing import Any

from stackkit.alerts.sending import resolve, send

__all__ = ["DEFAULT_DEADLINE", "NO_ALERTS", "dag_arguments", "resolve", "send"]

DEFAULT_DEADLINE = timedelta(hours=6)
NO_ALERTS = "no-alerts"
"""The tag of a DAG whose failures alert nobody."""


def dag_arguments(deadline: timedelta | None = DEFAULT_DEADLINE, *, cron: str | None = None) -> dict[str, Any]:
    """Return the keyword arguments that give a plain DAG a deadline.

    `deadline` is how long a run may take from being queued; None means as long as it likes.
    `cron` has no effect: an alert takes the period from the DAG's schedule.
    """
    from stackkit.alerts.deadline import deadline_alert

    return {} if deadline is None else {"deadline": deadline_alert(deadline)}
