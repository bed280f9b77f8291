"""Which files a stretch of time has."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from sample_data import content

DAY, HOUR = timedelta(days=1), timedelta(hours=1)


class File(NamedTuple):
    name: str  # with its folder
    content: bytes
    period_end: datetime


def midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def sales(after: datetime, until: datetime, zone: tzinfo) -> Iterator[File]:
    """The days that end later than `after` and no later than `until`."""
    day = after.astimezone(zone).date()
    while (end := midnight(day + DAY, zone)) <= until:
        if end > after:
            yield File(f"sales/sales_{day}.csv", content.sales(day), end)
        day += DAY


def web_events(after: datetime, until: datetime) -> Iterator[File]:
    """The same for hours, less the gaps."""
    hour = after.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    while (end := hour + HOUR) <= until:
        if events := content.web_events(hour):
            yield File(f"web_events/web_events_{hour:%Y-%m-%dT%H}.csv", events, end)
        hour = end
