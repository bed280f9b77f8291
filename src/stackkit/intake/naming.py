"""What a period's file is called, and what the period is called in the tables."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stackkit.periods import Period


@dataclass(frozen=True)
class Slot:
    """The place of one file: a source and a period."""

    source: str
    path: str
    key: date | datetime  # What the table's partition column holds.

    @property
    def period(self) -> str:
        return f"{self.key:%Y-%m-%dT%H:%MZ}" if isinstance(self.key, datetime) else self.key.isoformat()


def has_hour(pattern: str) -> bool:
    return "%H" in pattern


def slot_of(source: str, pattern: str, period: Period) -> Slot:
    if not has_hour(pattern):
        return Slot(source, period.day.strftime(pattern), period.day)
    # Hours are whole UTC hours: a local one comes twice when the clocks go back, and may begin at half past.
    key = period.start if "%M" in pattern else period.start.replace(minute=0)
    return Slot(source, key.strftime(pattern), key)
