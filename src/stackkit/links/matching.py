"""Which upstream periods a period reads, and which periods read an upstream one, from the two schedules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

from stackkit.links.windows import Window, first_day
from stackkit.periods import DAY, INSTANT, Cadence, Period


@dataclass(frozen=True)
class Span:
    """Consecutive periods of one DAG, from the start of the first to the end of the last. None is no bound."""

    start: datetime | None
    end: datetime | None

    def __contains__(self, period: Period) -> bool:
        return (self.start is None or self.start <= period.start) and (self.end is None or period.start < self.end)

    def periods(
        self, cadence: Cadence, since: datetime | None = None, until: datetime | None = None
    ) -> Iterator[Period]:
        """Those that begin at or after `since` and before `until`. Each is needed where the span has no bound."""
        starts, ends = [*filter(None, (self.start, since))], [*filter(None, (self.end, until))]
        if not starts or not ends:
            raise ValueError("This span has no bound, so its periods cannot be listed without one.")
        return cadence.periods_between(max(starts), min(ends))


def upstream_periods(
    own: Cadence, period: Period, upstream: Cadence, offset: timedelta = timedelta(), window: Window = None
) -> tuple[Period, ...]:
    """`upstream_span`, one by one. Not for the window "all"."""
    return tuple(upstream_span(own, period, upstream, offset, window).periods(upstream))


@lru_cache(maxsize=100_000)
def upstream_span(
    own: Cadence, period: Period, upstream: Cadence, offset: timedelta = timedelta(), window: Window = None
) -> Span:
    """The upstream periods that `period` reads. There is always at least one."""
    if own == upstream and offset < timedelta():
        # So "the day before" is the period before, however long the periods are.
        period, offset = _earlier(own, period, offset), timedelta()
    start, end = _time_read(own, period, upstream, offset, window)
    first, last = _by_date(own, upstream, start, end) if upstream.once_a_day else _by_time(upstream, start, end)
    return Span(None if window == "all" else min(first, last).start, last.end)


@lru_cache(maxsize=50_000)
def reader_span(
    own: Cadence, upstream_period: Period, upstream: Cadence, offset: timedelta = timedelta(), window: Window = None
) -> Span:
    """The periods of `own` whose `upstream_span` holds `upstream_period`. There may be none."""

    def has_reached_it(period: Period) -> bool:
        end = upstream_span(own, period, upstream, offset, window).end
        return end is None or end > upstream_period.start

    def has_passed_it(period: Period) -> bool:
        start = upstream_span(own, period, upstream, offset, window).start
        return start is not None and start > upstream_period.start

    first = _first_where(own, own.period_at(upstream_period.start - offset), has_reached_it)
    return Span(first.start, None if window == "all" else _first_where(own, first, has_passed_it).start)


def _earlier(cadence: Cadence, period: Period, offset: timedelta) -> Period:
    if cadence.once_a_day and not offset % DAY:
        return cadence.period_at(cadence.midnight(period.local_start.date() + offset + DAY) - INSTANT)
    return cadence.period_at(period.start + offset)


def _time_read(
    own: Cadence, period: Period, upstream: Cadence, offset: timedelta, window: Window
) -> tuple[datetime, datetime]:
    # Days meet by their date, across time zones too.
    calendar = upstream if upstream.once_a_day else own
    length = window if isinstance(window, timedelta) else None
    if own.once_a_day:
        after = period.local_end.date()
        start = _shifted(calendar, after, offset - length) if length else None
        start, end = start or _shifted(calendar, period.local_start.date(), offset), _shifted(calendar, after, offset)
    elif upstream.once_a_day:
        # An hour reads the day that it is on.
        days = int(offset / DAY) * DAY
        moments = (period.end - length if length else period.start, period.named_after, period.end - DAY)
        first, *lasts = ((each + offset - days).astimezone(upstream.zone).date() + days for each in moments)
        start, end = upstream.midnight(first), upstream.midnight(max(lasts) + DAY)
    else:
        start, end = (instant + offset for instant in _whole_hours(own, period))
        start = end - length if length else start
    if isinstance(window, str) and window != "all":
        start = calendar.midnight(first_day(window, start.astimezone(calendar.zone).date()))
    return start, end


def _shifted(calendar: Cadence, day: date, shift: timedelta) -> datetime:
    """Whole days of a shift are days of the calendar, whatever the clocks do in between."""
    days = int(shift / DAY) * DAY
    return calendar.midnight(day + days) + (shift - days)


def _whole_hours(own: Cadence, period: Period) -> tuple[datetime, datetime]:
    """The run at 10:30 is the one for the hour from 10:00."""
    if not own.once_an_hour:
        return period.start, period.end
    return (
        period.start - timedelta(minutes=period.local_start.minute),
        period.end - timedelta(minutes=period.local_end.minute),
    )


def _by_date(own: Cadence, upstream: Cadence, start: datetime, end: datetime) -> tuple[Period, Period]:
    """The first and the last upstream period that cover any of these days."""
    first, last = (instant.astimezone(upstream.zone).date() for instant in (start, end - INSTANT))
    if upstream.dated_at_end and own.ticks.shortest_gap < upstream.ticks.shortest_gap:
        # A day reads the latest run of a plain "@weekly", rather than wait for the week to end.
        return upstream.period_run_by(first), upstream.period_run_by(last)
    return upstream.period_at(upstream.midnight(first + DAY) - INSTANT), upstream.period_of_day(last)


def _by_time(upstream: Cadence, start: datetime, end: datetime) -> tuple[Period, Period]:
    """The first and the last upstream period that are dated within this time."""

    def last_before(instant: datetime) -> Period:
        period = upstream.period_at(instant - INSTANT)
        return period if period.named_after.timestamp() < instant.timestamp() else upstream.previous(period)

    return upstream.following(last_before(start)), last_before(end)


def _first_where(cadence: Cadence, near: Period, holds: Callable[[Period], bool]) -> Period:
    """The first period of which `holds` is true, given that it is true of all later ones."""
    low = high = near
    step = near.end - near.start
    while holds(low):
        high, low, step = low, cadence.period_at(low.start - step), 2 * step
    while not holds(high):
        low, high, step = high, cadence.period_at(high.end + step - INSTANT), 2 * step
    while low.end < high.start:
        middle = cadence.period_at(low.end + (high.start - low.end) // 2)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
