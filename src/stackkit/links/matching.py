"""Which upstream runs a run waits for, worked out from the two schedules."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice

from stackkit.periods import DAY, INSTANT, Cadence, Period

HOUR = timedelta(hours=1)


@lru_cache(maxsize=20_000)
def upstream_periods(
    own: Cadence, period: Period, upstream: Cadence, offset: timedelta = timedelta()
) -> tuple[Period, ...]:
    """The upstream periods that begin within `period`, or else the one that it lies in."""
    # A run on a plain Airflow schedule starts at its logical date, with its period still to come.
    # "@weekly" on a daily DAG therefore takes the week before, and Friday's run cannot await the weekend.
    whole = own.runs_after_end
    if not whole and _shortest(own.cron) > _shortest(upstream.cron):
        period, whole = own.previous(period), True
    # Whole days of the offset are days of the calendar, whatever the clocks do in between.
    days = int(offset / DAY) * DAY
    rest = offset - days

    if own.once_a_day:
        # Days meet by their date, across time zones too.
        calendar = upstream if upstream.once_a_day else own
        after = period.local_end.date() if whole else period.day + DAY
        start, end = (calendar.midnight(day + days) + rest for day in (period.day, after))
    elif upstream.once_a_day:
        return (upstream.period_of_day((period.start + rest).astimezone(upstream.zone).date() + days),)
    else:
        start, end = (instant + offset for instant in _hours(own, period, whole))

    if found := tuple(upstream.periods_between(start, end)):
        return found
    if upstream.once_a_day:
        return (upstream.period_of_day(start.astimezone(upstream.zone).date()),)
    return (upstream.period_at(start),)


def _hours(own: Cadence, period: Period, whole: bool) -> tuple[datetime, datetime]:
    if not own.once_an_hour:
        return period.start, period.end if whole else period.start + INSTANT
    # The run at 10:30 is the one for the hour from 10:00.
    start = period.start - timedelta(minutes=period.local_start.minute)
    end = period.end - timedelta(minutes=period.local_end.minute)
    return start, end if whole else min(end, start + HOUR)


@lru_cache
def _shortest(cron: str) -> timedelta:
    start = datetime(2001, 1, 1, tzinfo=UTC)
    periods = islice(Cadence(cron).periods_between(start, start + 4000 * DAY), 24)
    return min(period.end - period.start for period in periods)
