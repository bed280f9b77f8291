"""The days on which a partner sends nothing."""

import os
from datetime import date

WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


def closed_days(setting: str) -> frozenset[int | date]:
    """The weekdays (Monday is 0) and dates in an environment variable that reads like Sat,2026-12-25."""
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
