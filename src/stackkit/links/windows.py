"""How far back a link reads."""

from datetime import date, timedelta
from typing import Literal, TypeAlias, cast, get_args

NamedWindow: TypeAlias = Literal["week", "month", "quarter", "year", "all"]
Window: TypeAlias = timedelta | NamedWindow | None


def encode(window: Window) -> float | str | None:
    """As a serialised DAG holds it. Refuses what is not a window."""
    if isinstance(window, timedelta):
        if window <= timedelta():
            raise ValueError("A window must be longer than nothing: window=timedelta(days=7) is the last seven days.")
        return window.total_seconds()
    if window is not None and window not in get_args(NamedWindow):
        names = ", ".join(map(repr, get_args(NamedWindow)))
        raise ValueError(f"{window!r} is not a window. Give a timedelta, or one of {names}.")
    return window


def decode(stored: float | str | None) -> Window:
    return timedelta(seconds=stored) if isinstance(stored, int | float) else cast(Window, stored)


def describe(window: Window) -> str:
    if not isinstance(window, timedelta):
        return {None: "its own period", "all": "all history"}.get(window, f"the {window} to date")
    units = (("day", 86400), ("hour", 3600), ("minute", 60))
    unit, size = next((each for each in units if window.total_seconds() % each[1] == 0), ("second", 1))
    number = window.total_seconds() / size
    return f"{number:.10g} {unit}{'s' * (number != 1)}"


def first_day(window: str, day: date) -> date:
    """The day on which the week, month, quarter or year of `day` begins. A week begins on Monday."""
    if window == "week":
        return day - timedelta(days=day.weekday())
    months = {"month": 1, "quarter": 3, "year": 12}[window]
    return date(day.year, day.month - (day.month - 1) % months, 1)
