"""Dates and times as people write them. The file's period settles day against month."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

from stackkit.intake.reading.errors import BadValue

DAY_FIRST, MONTH_FIRST, YEAR_FIRST, EVIDENT = "day first", "month first", "year first", "evident"
_DATE_FORMATS = {
    EVIDENT: ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"],
    DAY_FIRST: ["%d %m %Y", "%d %m %y"],
    MONTH_FIRST: ["%m %d %Y", "%m %d %y"],
    YEAR_FIRST: ["%y %m %d"],
}
_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d:\d\d)?|\d{8}(T\d{6}Z?)?", re.ASCII)
_CLOCK = re.compile(
    r"[T\s](?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d{1,6})?)?)(?:(?<=[.,]\d{6})0{1,3})?"
    r"\s?(?:(?P<half>[AP])\.?M\.?)?\s?(?:(?P<utc>Z|UTC|GMT)|(?P<offset>[-+]\d\d(?::?\d\d)?))?$",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"\d{5}([.,]\d+)?", re.ASCII)
_SERIAL_ZERO = datetime(1899, 12, 30)


class Dates:
    """Reads the dates of one file, which must all put day and month in the same order."""

    def __init__(self, start: datetime, end: datetime, day_first: bool | None) -> None:
        if start.tzinfo is None or end.tzinfo is None:
            raise ValueError("The period's start and end need a time zone.")
        self.zone = start.tzinfo
        # Plain datetimes in UTC: two in the same zone compare by the wall clock, wrong in a repeated hour.
        self.start, self.end = (datetime.fromtimestamp(edge.timestamp(), UTC) for edge in (start, end))
        self.first_day = self.start.astimezone(self.zone).date()
        self.last_day = (self.end - timedelta(microseconds=1)).astimezone(self.zone).date()
        self.orders = {DAY_FIRST, MONTH_FIRST, YEAR_FIRST}
        if day_first is not None:
            self.orders = {DAY_FIRST if day_first else MONTH_FIRST}

    def timestamp(self, value: str, in_period: bool) -> str:
        """Wall-clock time with its offset, which is right for both `timestamp` and `timestamptz`."""
        found: dict[str, str] = {}
        for order, written in _readings(value, in_period).items():
            for moment in self._moments(written):
                if not in_period or self.start <= moment.astimezone(UTC) < self.end:
                    found.setdefault(order, moment.isoformat(" "))
        return self._settle(found)

    def date(self, value: str, in_period: bool) -> str:
        found = {}
        for order, written in _readings(value, in_period).items():
            if written.time() != time():
                raise BadValue("This column holds dates, and the time would be lost. Send the date alone.")
            if not in_period or self.first_day <= written.date() <= self.last_day:
                found[order] = written.date().isoformat()
        return self._settle(found)

    def _moments(self, written: datetime) -> list[datetime]:
        """In the period's zone. A wall-clock time happens twice when the clocks go back."""
        if written.tzinfo:
            return [written.astimezone(self.zone)]
        return [written.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1)]

    def _settle(self, found: dict[str, str]) -> str:
        if EVIDENT in found:
            return found[EVIDENT]
        if not found:
            start, end = (edge.astimezone(self.zone) for edge in (self.start, self.end))
            raise BadValue(
                f"This is outside the file's period, {start:%Y-%m-%d %H:%M} up to {end:%Y-%m-%d %H:%M %Z}. "
                "Move the row to its own period's file, or correct the file's name."
            )
        orders = self.orders & found.keys()
        if not orders:
            usual = " or ".join(sorted(self.orders))
            raise BadValue(f"The file's dates are written {usual}, and read so this one does not fit. Correct it.")
        meanings = sorted({found[order] for order in orders})
        if len(meanings) > 1:
            raise BadValue(
                f"This can be {' or '.join(meanings)}. Write it as YYYY-MM-DD, or declare the source's day_first."
            )
        self.orders = orders
        return meanings[0]


def _readings(value: str, in_period: bool) -> dict[str, datetime]:
    """What the value can mean, by the order of its parts. Only a period can vouch for a century."""
    value = value.strip()
    found = {}
    with suppress(ValueError):
        if _ISO.fullmatch(value):
            found = {EVIDENT: datetime.fromisoformat(value)}
        elif in_period and _SERIAL.fullmatch(value):
            seconds = round(float(value.replace(",", ".")) * 86400)
            found = {EVIDENT: _SERIAL_ZERO + timedelta(seconds=seconds)}
        else:
            clock = _CLOCK.search(value)
            day, moment = (value[: clock.start()], _time(clock)) if clock else (value, time())
            found = {order: datetime.combine(each, moment) for order, each in _days(day, in_period).items()}
    if not found:
        raise BadValue("This is not a date that can be read safely. Write it like 2010-12-31 or 2010-12-31 08:26:00.")
    return found


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("no hour of a 12-hour clock")
        hour = hour % 12 + (12 if clock["half"].upper() == "P" else 0)
    return time.fromisoformat(f"{hour:02}:{clock['rest']}{'Z' if clock['utc'] else clock['offset'] or ''}")


@lru_cache(maxsize=4096)
def _days(text: str, short_years: bool) -> dict[str, date]:
    words = re.sub(r"[-/.,\s]+", " ", text).strip()
    found = {}
    for order, formats in _DATE_FORMATS.items():
        for spelling in formats:
            if short_years or "%y" not in spelling:
                with suppress(ValueError):
                    found[order] = datetime.strptime(words, spelling).date()
    return found
