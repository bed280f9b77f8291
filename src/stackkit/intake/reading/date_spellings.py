"""What one written date can mean. `strptime` reads it, since parsers that take any spelling guess."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

DAY_FIRST, MONTH_FIRST, YEAR_FIRST, EVIDENT = "day first", "month first", "year first", "evident"
_WITH_NAMES = [f"{day} {year}" for day in ("%d %b", "%d %B", "%b %d", "%B %d") for year in ("%Y", "%y")]
_FORMATS = {
    EVIDENT: ["%Y %m %d", "%Y %b %d", "%Y %B %d", *_WITH_NAMES],
    DAY_FIRST: ["%d %m %Y", "%d %m %y"],
    MONTH_FIRST: ["%m %d %Y", "%m %d %y"],
    YEAR_FIRST: ["%y %m %d"],
}
# How far from the file's own year a year of two digits is trusted. Further off, 55 may well be a birthday.
YEARS_BACK, YEARS_AHEAD = 20, 10

_ISO = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)?", re.ASCII)
_COMPACT = re.compile(r"(\d{8})(?:[-T_ ]?(\d{4}|\d{6}(?:\.\d+)?)(Z|[-+]\d{4})?)?", re.ASCII)
_CLOCK = re.compile(
    r"(?:[T\s:]|\sat\s)(?P<hour>\d\d?):(?P<rest>\d\d(?::\d\d(?:[.,]\d+)?)?)(?![\d:])"
    r"\s?(?:(?P<half>[AP])\.?M\.?)?\s?(?P<utc>Z|UTC|GMT)?(?P<offset>[-+]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)
_DECORATION = re.compile(
    r"^\s*(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\b|(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", re.IGNORECASE
)
_SERIAL = re.compile(r"\d{5}([.,]\d+)?", re.ASCII)
_SERIAL_ZERO = datetime(1899, 12, 30)
_EPOCH_COUNT = re.compile(r"(\d{10})(?:\.?(\d{3}|\d{6}))?", re.ASCII)


def readings(value: str, year: int) -> dict[str, datetime]:
    """By the order of day, month and year. `year` is the file's."""
    with suppress(ValueError):
        if _ISO.fullmatch(value):
            return {EVIDENT: datetime.fromisoformat(value)}
        if compact := _COMPACT.fullmatch(value):
            return {EVIDENT: datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}{compact[3] or ''}")}
        day, clock = _split_clock(value)
        return {order: datetime.combine(each, clock) for order, each in _days(day, year).items()}
    return {}


def declared_readings(value: str, spelling: str) -> dict[str, datetime]:
    """A format without a time also serves the columns that have one."""
    with suppress(ValueError):
        return {EVIDENT: datetime.strptime(value, spelling)}
    with suppress(ValueError):
        if "T" in value and _ISO.fullmatch(value):  # As a workbook's date cells arrive.
            return {EVIDENT: datetime.fromisoformat(value)}
        day, clock = _split_clock(value)
        return {EVIDENT: datetime.combine(datetime.strptime(day.strip(" ,"), spelling), clock)}
    return {}


def counted_readings(value: str) -> dict[str, datetime]:
    """A spreadsheet's count of days or Unix's of seconds. Only a period can vouch for these."""
    if _SERIAL.fullmatch(value):
        return {EVIDENT: _SERIAL_ZERO + timedelta(seconds=round(float(value.replace(",", ".")) * 86400))}
    if count := _EPOCH_COUNT.fullmatch(value):
        fraction = int((count[2] or "").ljust(6, "0"))
        return {EVIDENT: datetime.fromtimestamp(int(count[1]), UTC).replace(microsecond=fraction)}
    return {}


def _split_clock(value: str) -> tuple[str, time]:
    if not (clock := _CLOCK.search(value)):
        return value, time()
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("no hour of a 12-hour clock")
        hour = hour % 12 + (12 if clock["half"].upper() == "P" else 0)
    offset = clock["offset"] or ("Z" if clock["utc"] else "")
    return f"{value[: clock.start()]} {value[clock.end() :]}", time.fromisoformat(f"{hour:02}:{clock['rest']}{offset}")


@lru_cache(maxsize=32768)
def _days(text: str, year: int) -> dict[str, date]:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)\s*$", r"\1 \2 \3", text)
    words = re.findall(r"[0-9]+|[^-/.,\s0-9年月日]+", _DECORATION.sub("", text))
    found = {}
    for order, formats in _FORMATS.items():
        for spelling in formats:
            if ("b" in spelling.lower()) == all(map(str.isdigit, words)):
                continue  # Failing is slow, and strptime remembers only five formats.
            with suppress(ValueError):
                day = datetime.strptime(" ".join(words), spelling).date()
                if "%y" in spelling:
                    day = day.replace(year=year - YEARS_BACK + (day.year - year + YEARS_BACK) % 100)
                if "%Y" in spelling or day.year <= year + YEARS_AHEAD:
                    found[order] = day
    return found
