"""Arguments for a DAG that works in business days: `DAG("orders", **stackkit.daily())`."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import pendulum

from stackkit import alerts, settings
from stackkit.days import business_day_macro
from stackkit.ticks import ever_fires
from stackkit.timetable import BEGINNING, PeriodTimetable

FIRST_START = Path("/run/secrets/airflow/first_start")
WEEKDAYS = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"]

# Four retries span two minutes, which outlasts the restart of any service.
TASK_DEFAULTS = {"owner": "data", "retries": 4, "retry_delay": timedelta(seconds=30)}


def daily(
    at: str = "00:00", *, days: str | Iterable[str] = "Mon-Sun", holidays: Iterable[date | str] = (), **options: Any
) -> dict[str, Any]:
    """Arguments for a DAG that runs each day at the time `at`, for the day before.

    With `days="Mon-Fri"` or `holidays=["2026-12-25"]` it runs on the other days only, and each run covers
    all days since the last: Monday's is for Friday, Saturday and Sunday. Other options are those of `every`.
    """
    clock = time.fromisoformat(at)
    return every(f"{clock.minute} {clock.hour} * * {_cron_weekdays(days)}", holidays=holidays, **options)


def hourly(**options: Any) -> dict[str, Any]:
    """Arguments for a DAG that runs each hour, for the hour before. Options are those of `every`."""
    return every("0 * * * *", **options)


def weekly(starting: str = "Mon", at: str = "00:00", **options: Any) -> dict[str, Any]:
    """Arguments for a DAG that runs each week, for the week before. Other options are those of `every`."""
    return daily(at, days=[WEEKDAYS[_weekday(starting)]], **options)


def monthly(at: str = "00:00", *, first_day: date | str | None = None, **options: Any) -> dict[str, Any]:
    """Arguments for a DAG that runs on the 1st, for the month before.

    It begins with the month that `first_day`, or else the stack's first start, is in.
    Other options are those of `every`.
    """
    if options.get("holidays"):
        raise ValueError("monthly() takes no holidays: one on the 1st would join two months into one period.")
    clock = time.fromisoformat(at)
    first = _date(first_day) if first_day else _first_start(0)
    return every(f"{clock.minute} {clock.hour} 1 * *", first_day=first.replace(day=1), **options)


def every(
    cron: str,
    *,
    first_day: date | str | None = None,
    holidays: Iterable[date | str] = (),
    sample_days: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Scheduled runs begin at `first_day`, or else at the stack's first start. Other options go to DAG."""
    if not ever_fires(cron):
        raise ValueError(f"The cron expression {cron!r} names a day that does not exist.")
    timezone = settings.get("STACK_TIMEZONE")
    timetable = PeriodTimetable(
        cron,
        timezone,
        first_day=_date(first_day) if first_day else _first_start(sample_days),
        holidays=_holidays(holidays),
        former_timezones=_stack_history().get("former_timezones", ()),
    )
    alerting = alerts.dag_arguments(options.pop("deadline", alerts.DEFAULT_DEADLINE))
    return {
        "schedule": timetable,
        "start_date": datetime.combine(BEGINNING, time(), pendulum.timezone(timezone)),
        "catchup": True,
        **alerting,
        **options,
        "default_args": TASK_DEFAULTS | options.get("default_args", {}),
        "user_defined_macros": {"business_day": business_day_macro} | options.get("user_defined_macros", {}),
    }


def _weekday(name: str) -> int:
    typed = str(name).strip().lower()
    for number, weekday in enumerate(WEEKDAYS):
        if len(typed) >= 3 and weekday.startswith(typed):
            return number
    raise ValueError(f'{name!r} is not a day of the week. Write days as in "Mon", "Mon-Fri" or "Mon,Wed,Fri".')


def _cron_weekdays(days: str | Iterable[str]) -> str:
    numbers: set[int] = set()
    for part in days.split(",") if isinstance(days, str) else days:
        first, dash, last = str(part).partition("-")
        start, end = _weekday(first), _weekday(last if dash else first)
        numbers |= {(start + step) % 7 for step in range((end - start) % 7 + 1)}
    if not numbers:
        raise ValueError('days is empty. Name the days on which the DAG runs, as in days="Mon-Fri".')
    return "*" if len(numbers) == 7 else ",".join(map(str, sorted(numbers)))


def _holidays(holidays: Iterable[date | str]) -> list[date]:
    if isinstance(holidays, Mapping) and not holidays:
        # A calendar of the `holidays` package lists only the years that it was asked for.
        raise ValueError(
            "This calendar lists no holidays. Give it years, "
            "as in holidays.country_holidays('GB', years=range(2020, 2040))."
        )
    return [_date(day) for day in ([holidays] if isinstance(holidays, str | date) else holidays)]


def _date(day: date | str) -> date:
    try:
        return date(day.year, day.month, day.day) if isinstance(day, date) else date.fromisoformat(day)
    except (TypeError, ValueError):
        raise ValueError(f'{day!r} is not a date. Write it as in "2026-01-31".') from None


def _stack_history() -> dict[str, Any]:
    return json.loads(FIRST_START.read_text()) if FIRST_START.exists() else {}


def _first_start(sample_days: int) -> date:
    if stack := _stack_history():
        return date.fromisoformat(stack["day"]) - timedelta(days=sample_days if stack["samples"] else 0)
    if pretended := os.environ.get("STACK_FIRST_START"):  # In tests and checks, where nothing is scheduled.
        return date.fromisoformat(pretended)
    raise ValueError(
        'Say from when this DAG is scheduled, as in stackkit.daily(first_day="2026-01-31"). '
        "The default is the day of the stack's first start, and this Airflow does not run on the stack."
    )
