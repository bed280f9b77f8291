"""The intake's settings, from the environment."""

import math
import os
from datetime import date

WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]

DEFAULTS = {
    "INTAKE_LOOK_TIMEOUT": 60,
    "INTAKE_RETRIES": 2,
    "INTAKE_RETRY_DELAY": 60,
    "INTAKE_WAIT_TIMEOUT": 3600,
    "INTAKE_POLL_INTERVAL": 15,
    "INTAKE_SETTLE_TIME": 10,
    "INTAKE_LONG_PAST": 86400,
}


def number(name: str) -> float:
    text = os.environ.get(name) or DEFAULTS[name]
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} is {text!r}. Set it to a plain number, such as {DEFAULTS[name]}.")
    return value


def closed_days(setting: str) -> frozenset[int | date]:
    """The weekdays (Monday is 0) and dates in a setting such as SALES_CLOSED_DAYS=Sat,2026-12-25."""
    words = os.environ.get(setting, "").replace(",", " ").split()
    return frozenset(_closed_day(word, setting) for word in words)


def _closed_day(word: str, setting: str) -> int | date:
    for weekday, name in enumerate(WEEKDAYS):
        if len(word) >= 3 and name.startswith(word.lower()):
            return weekday
    try:
        return date.fromisoformat(word)
    except ValueError:
        raise ValueError(
            f"{setting} has {word!r}, which is neither a weekday nor a date. Write it like Sat,2026-12-25."
        ) from None
