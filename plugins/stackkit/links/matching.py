"""Which upstream runs a run waits for, worked out from the two schedules."""

from datetime import datetime, timedelta
from functools import lru_cache
from itertools import islice

from stackkit.periods import DAY, Cadence, Period


@lru_cache(maxsize=20_000)
def upstream_periods(
    own: Cadence, period: Period, upstream: Cadence, offset: timedelta = timedelta()
) -> tuple[Period, ...]:
    """The upstream periods that begin within `period`, or else the one that it lies in."""
    if not own.runs_after_end and _shortest(own) > _shortest(upstream):
        # A plain "@weekly" run starts at its logical date. The week that it can wait for is the one before.
        period = own.previous(period)
    start, end = _window(own, period, upstream, offset)
    return tuple(upstream.periods_between(start, end)) or (upstream.period_at(_last_chance(upstream, start)),)


def _window(own: Cadence, period: Period, upstream: Cadence, offset: timedelta) -> tuple[datetime, datetime]:
    if not own.once_a_day:
        start, end = period.start, period.end
        if own.once_an_hour:  # The run at 10:30 is the one for the hour from 10:00.
            start -= timedelta(minutes=period.local_start.minute)
            end -= timedelta(minutes=period.local_end.minute)
        return start + offset, end + offset
    first, after = period.day, period.local_end.date()
    if not own.runs_after_end and _shortest(own) <= _shortest(upstream):
        after = first + _shortest(own)  # Friday's run of a weekday schedule cannot wait for the weekend.
    # Days meet by their date, across time zones too. Whole days of the offset ignore clock changes.
    calendar = upstream if upstream.once_a_day else own
    days, rest = timedelta(days=offset.days), offset % DAY
    return calendar.midnight(first + days) + rest, calendar.midnight(after + days) + rest


def _last_chance(upstream: Cadence, start: datetime) -> datetime:
    """The hours before 06:00 also belong to the day whose run is at 06:00."""
    if not upstream.once_a_day:
        return start
    return upstream.midnight(start.astimezone(upstream.zone).date() + DAY) - timedelta(seconds=1)


@lru_cache
def _shortest(cadence: Cadence) -> timedelta:
    start = cadence.midnight(datetime(2001, 1, 1).date())
    periods = islice(Cadence(cadence.cron).periods_between(start, start + 4000 * DAY), 24)
    return min(period.end - period.start for period in periods)
