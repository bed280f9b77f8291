"""Settles what the dates of one file mean. Its period and its other dates decide between day and month."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from stackkit.intake.reading import date_spellings
from stackkit.intake.reading.date_spellings import DAY_FIRST, EVIDENT, MONTH_FIRST, YEAR_FIRST
from stackkit.intake.reading.errors import BadValue
from stackkit.intake.reading.layout import Column, Layout


class Dates:
    """Reads the dates of one file, which must all put day and month in the same order."""

    def __init__(
        self, layout: Layout, start: datetime, end: datetime, every_value: Callable[[], Iterable[tuple[Column, str]]]
    ) -> None:
        self.layout = layout
        self.every_value = every_value
        self.surveyed = False
        self.zone = start.tzinfo
        self.written_zone = ZoneInfo(layout.timezone) if layout.timezone else self.zone
        # Plain datetimes in UTC: two in the same zone compare by the wall clock, wrong in a repeated hour.
        self.start, self.end = (datetime.fromtimestamp(edge.timestamp(), UTC) for edge in (start, end))
        self.first_day = self.start.astimezone(self.zone).date()
        self.last_day = (self.end - timedelta(microseconds=1)).astimezone(self.zone).date()
        self.orders = {DAY_FIRST, MONTH_FIRST, YEAR_FIRST}
        if layout.day_first is not None:
            self.orders = {DAY_FIRST if layout.day_first else MONTH_FIRST}

    def timestamp(self, value: str, column: Column, instant: bool) -> datetime:
        """In the period's zone. `instant` says that more than the wall-clock time will be stored."""
        found = self._fitting(value, column)
        written = self._settle(found)
        first, *others = self._moments(written, column)
        if others and (instant or self.layout.timezone):
            raise BadValue(
                f"The clocks changed in {self.written_zone}, so this time came twice or never. Write it with its "
                "offset, or declare the source's timezone if the file has another."
            )
        return first if first.tzinfo is self.zone else first.astimezone(self.zone)

    def date(self, value: str, column: Column) -> date:
        written = self._settle(self._fitting(value, column))
        if written.time() != time():
            raise BadValue("This column holds dates, and the time would be lost. Send the date alone.")
        return written.date()

    def _fitting(self, value: str, column: Column) -> dict[str, datetime]:
        """The value's readings, but for those that the period rules out."""
        value, in_period = value.strip(), column.name == self.layout.period_column
        if spelling := self.layout.date_format:
            found = date_spellings.declared_readings(value, spelling)
        else:
            found = date_spellings.readings(value, self.first_day.year)
            found = found or (date_spellings.counted_readings(value) if in_period else {})
        if not found:
            raise BadValue(
                f"This does not fit the source's date_format, {spelling}. Correct it."
                if spelling
                else "This is not a date that can be read safely. Write it like 2010-12-31 or 2010-12-31 08:26:00, "
                "or declare the source's date_format, or its nulls if this stands for no value."
            )
        if not in_period:
            return found
        if inside := {order: written for order, written in found.items() if self._is_inside(written, column)}:
            return inside
        start, end = (edge.astimezone(self.zone) for edge in (self.start, self.end))
        raise BadValue(
            f"This is outside the file's period, {start:%Y-%m-%d %H:%M} up to {end:%Y-%m-%d %H:%M %Z}. "
            "Move the row to its own period's file, correct the file's name, or declare the source's timezone."
        )

    def _is_inside(self, written: datetime, column: Column) -> bool:
        if column.kind == "date":
            return self.first_day <= written.date() <= self.last_day
        return bool(self._moments(written, column))

    def _moments(self, written: datetime, column: Column) -> list[datetime]:
        """A wall-clock time has two offsets when the clocks change."""
        moments = [written]
        if not written.tzinfo:
            early, late = (written.replace(tzinfo=self.written_zone, fold=fold) for fold in (0, 1))
            moments = [early] if early.utcoffset() == late.utcoffset() else [early, late]
        if column.name == self.layout.period_column:
            return [moment for moment in moments if self.start <= moment < self.end]
        return moments

    def _settle(self, found: dict[str, datetime]) -> datetime:
        if EVIDENT in found:
            return found[EVIDENT]
        if len({found[order] for order in self.orders & found.keys()}) > 1 and not self.surveyed:
            self._survey()
        if not (orders := self.orders & found.keys()):
            usual = " or ".join(sorted(self.orders))
            raise BadValue(f"The file's dates are written {usual}, and read so this one does not fit. Correct it.")
        meaning, *others = {found[order] for order in orders}
        if others:
            raise BadValue(
                f"This can be read {' or '.join(sorted(orders))}, and no other date in the file settles it. "
                "Write it as YYYY-MM-DD, or declare the source's day_first or date_format."
            )
        self.orders = orders
        return meaning

    def _survey(self) -> None:
        self.surveyed = True
        for column, value in self.every_value():
            try:
                self.orders = self.orders & self._fitting(value, column).keys() or self.orders
            except (BadValue, OverflowError):
                continue  # Either it is no row's, or it is refused when its turn comes.
            if len(self.orders) == 1:
                return
