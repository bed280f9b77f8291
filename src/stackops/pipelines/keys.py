"""The key under which a period is stored. A day keeps it when the time of day or the time zone changes."""

from datetime import UTC, datetime
from functools import lru_cache

from stackkit.periods import Cadence, Period


def key_of(cadence: Cadence, period: Period) -> datetime:
    if not cadence.once_a_day:
        return period.logical_date
    local = period.logical_date.astimezone(cadence.zone)
    return datetime(local.year, local.month, local.day, tzinfo=UTC)


@lru_cache(maxsize=100_000)
def period_near(cadence: Cadence, key: datetime) -> Period:
    return cadence.period_run_by(key.astimezone(UTC).date()) if cadence.once_a_day else cadence.period_of_date(key)


def period_of(cadence: Cadence | None, key: datetime) -> Period | None:
    """None if the schedule no longer has that period."""
    try:
        return period if cadence and key_of(cadence, period := period_near(cadence, key)) == key else None
    except (ValueError, OverflowError):  # From a timetable.
        return None
