"""Arguments for a DAG that works in business days: `DAG("sales", **stackkit.daily())`."""

import json
import os
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import pendulum

from stackkit import alerts, settings
from stackkit.days import business_day_macro
from stackkit.timetable import BEGINNING, PeriodTimetable

FIRST_START = Path("/run/secrets/airflow/first_start")
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]

# Four retries span two minutes, which outlasts the restart of any service.
TASK_DEFAULTS = {"owner": "data", "retries": 4, "retry_delay": timedelta(seconds=30)}


def daily(at: str = "00:00", **options: Any) -> dict[str, Any]:
    """Day D runs on D+1 at the time `at`."""
    clock = time.fromisoformat(at)
    return every(f"{clock.minute} {clock.hour} * * *", **options)


def hourly(**options: Any) -> dict[str, Any]:
    return every("0 * * * *", **options)


def weekly(starting: str = "Mon", **options: Any) -> dict[str, Any]:
    if starting[:3].lower() not in WEEKDAYS:
        raise ValueError(f"{starting!r} is not a day of the week.")
    return every(f"0 0 * * {WEEKDAYS.index(starting[:3].lower())}", **options)


def every(cron: str, *, first_day: date | str | None = None, sample_days: int = 0, **options: Any) -> dict[str, Any]:
    """Scheduled runs begin at `first_day`, or else at the stack's first start. Other options go to DAG."""
    timezone = settings.get("STACK_TIMEZONE")
    first = date.fromisoformat(str(first_day)) if first_day else _first_start(sample_days)
    alerting = alerts.dag_arguments(options.pop("deadline", alerts.DEFAULT_DEADLINE), cron=cron)
    if own := options.pop("on_failure_callback", None):
        alerting["on_failure_callback"] = [
            alerting["on_failure_callback"],
            *(own if isinstance(own, list) else [own]),
        ]
    return {
        "schedule": PeriodTimetable(cron, timezone, first_day=first),
        "start_date": datetime.combine(BEGINNING, time(), pendulum.timezone(timezone)),
        "catchup": True,
        **alerting,
        **options,
        "default_args": TASK_DEFAULTS | options.get("default_args", {}),
        "user_defined_macros": {"business_day": business_day_macro} | options.get("user_defined_macros", {}),
    }


def _first_start(sample_days: int) -> date:
    if FIRST_START.exists():
        start = json.loads(FIRST_START.read_text())
        return date.fromisoformat(start["day"]) - timedelta(days=sample_days if start["samples"] else 0)
    if pretended := os.environ.get("STACK_FIRST_START"):  # In tests and checks, where nothing is scheduled.
        return date.fromisoformat(pretended)
    raise ValueError(
        'Say from when this DAG is scheduled, as in stackkit.daily(first_day="2026-01-31"). '
        "The default is the day of the stack's first start, and this Airflow does not run on the stack."
    )
