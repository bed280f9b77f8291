"""The logical dates that a schedule gives its runs, called ticks here. All are in UTC."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from itertools import count, pairwise
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable
from croniter import CroniterBadDateError, croniter

INSTANT = timedelta(seconds=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)


class UnsupportedSchedule(ValueError):
    """The periods of this schedule cannot be known."""

    def __init__(self, summary: str, reason: str) -> None:
        super().__init__(summary, reason)

    def __str__(self) -> str:
        return (
            f"The periods of the schedule {self.args[0]!r} cannot be known: {self.args[1]}. "
            "Use a cron expression, or an interval that divides an hour or a day."
        )


def utc(instant: datetime) -> datetime:
    return datetime.fromtimestamp(instant.timestamp(), UTC)


@lru_cache
def ever_fires(cron: str) -> bool:
    try:
        croniter(cron, datetime(2001, 1, 1, tzinfo=UTC)).get_next()
    except CroniterBadDateError:
        return False
    return True


@dataclass(frozen=True)
class CronTicks:
    cron: str
    timezone: str | int
    holidays: frozenset[date] = frozenset()

    @cached_property
    def once_an_hour(self) -> bool:
        return _is_single(croniter.expand(self.cron)[0][0])

    @cached_property
    def once_a_day(self) -> bool:
        return self.once_an_hour and _is_single(croniter.expand(self.cron)[0][1])

    @property
    def shortest_gap(self) -> timedelta:
        return _shortest_gap(self.cron)

    def after(self, tick: datetime) -> datetime:
        tick = _next_tick(self.cron, self.timezone, tick)
        while self._is_holiday(tick):
            tick = _next_tick(self.cron, self.timezone, tick)
        return tick

    def at_or_before(self, instant: datetime) -> datetime:
        tick = _last_tick(self.cron, self.timezone, instant)
        while self._is_holiday(tick):
            tick = _last_tick(self.cron, self.timezone, tick - INSTANT)
        return tick

    def _is_holiday(self, tick: datetime) -> bool:
        return bool(self.holidays) and tick.astimezone(pendulum.timezone(self.timezone)).date() in self.holidays


def _is_single(values: list[Any]) -> bool:
    return len(values) == 1 and values != ["*"]


@lru_cache
def _shortest_gap(cron: str) -> timedelta:
    clock = croniter(cron, datetime(2001, 1, 1, tzinfo=UTC))
    return min(later - earlier for earlier, later in pairwise([clock.get_next(datetime) for _ in range(62)]))


@lru_cache
def _cron_timetable(cron: str, timezone: str | int) -> CronTriggerTimetable:
    return CronTriggerTimetable(cron, timezone=pendulum.timezone(timezone))


@lru_cache(maxsize=100_000)
def _next_tick(cron: str, timezone: str | int, tick: datetime) -> datetime:
    # Airflow's own timetable takes the step, so that we agree with the scheduler about clock changes.
    info = _cron_timetable(cron, timezone).next_dagrun_info(
        last_automated_data_interval=DataInterval.exact(pendulum.instance(tick)),
        restriction=TimeRestriction(None, None, catchup=True),
    )
    assert info
    return utc(info.run_after)


@lru_cache(maxsize=100_000)
def _last_tick(cron: str, timezone: str | int, instant: datetime) -> datetime:
    # Near a clock change Airflow's steps back do not retrace its steps forward, and can even lead into
    # the future. So go back further than needed, and walk forward as the scheduler does.
    zone = pendulum.timezone(timezone)
    clock = croniter(cron, instant.astimezone(zone).replace(tzinfo=None))
    for steps in count(1):
        tick = utc(clock.get_prev(datetime).replace(tzinfo=zone))
        if steps >= 3 and tick <= instant:
            break
    while (following := _next_tick(cron, timezone, tick)) <= instant:
        tick = following
    return tick


@dataclass(frozen=True)
class TimetableTicks:
    """The ticks of any timetable, found by asking it for one run after another as the scheduler does."""

    identity: str  # Its class and its arguments.
    timezone: str | int
    timetable: Any = field(compare=False, repr=False)

    @cached_property
    def sample(self) -> list[DagRunInfo]:
        """Its first runs of this year."""
        new_year = datetime(datetime.now(UTC).year, 1, 1, tzinfo=UTC)
        runs = [_ask(self, new_year, None)]
        while len(runs) < 40:
            runs.append(_ask(self, None, runs[-1]))
        if _ask(self, utc(runs[0].run_after) + 7 * INSTANT, None) not in runs:
            raise self.unknown("its runs depend on the moment at which it is first scheduled")
        return runs

    @property
    def has_intervals(self) -> bool:
        return any(tick_of(run) < end_of(run) for run in self.sample)

    @cached_property
    def once_an_hour(self) -> bool:
        return self.shortest_gap >= HOUR

    @cached_property
    def once_a_day(self) -> bool:
        zone = pendulum.timezone(self.timezone)
        return len({end_of(run).astimezone(zone).date() for run in self.sample}) == len(self.sample)

    @cached_property
    def shortest_gap(self) -> timedelta:
        gap = min(end_of(later) - end_of(earlier) for earlier, later in pairwise(self.sample))
        return max(1, round(gap / DAY)) * DAY if self.once_a_day else gap  # A day may have 23 hours.

    def after(self, tick: datetime) -> datetime:
        return tick_of(_ask(self, None, self.run_at(tick)))

    def at_or_before(self, instant: datetime) -> datetime:
        return tick_of(self.run_at(instant))

    def run_at(self, instant: datetime) -> DagRunInfo:
        """The last run whose logical date is not after `instant`."""
        return _last_run(self, instant)

    def unknown(self, reason: str) -> UnsupportedSchedule:
        return UnsupportedSchedule(self.timetable.summary, reason)


def tick_of(run: DagRunInfo) -> datetime:
    assert run.data_interval
    return utc(run.data_interval.start)


def end_of(run: DagRunInfo) -> datetime:
    assert run.data_interval
    return utc(run.data_interval.end)


@lru_cache(maxsize=50_000)
def _ask(ticks: TimetableTicks, earliest: datetime | None, last: DagRunInfo | None) -> DagRunInfo:
    since = tick_of(last) if last else earliest
    assert since
    try:
        run = ticks.timetable.next_dagrun_info_v2(
            last_dagrun_info=last, restriction=TimeRestriction(pendulum.instance(since), None, catchup=True)
        )
    except Exception as error:  # The user's code.
        raise ticks.unknown(f"it raised {error!r}") from error
    if run and not run.data_interval:
        raise ticks.unknown("its runs have no logical date")
    if not run or (last and (tick_of(run) <= tick_of(last) or end_of(run) <= end_of(last))):
        raise ticks.unknown(f"it has no run after {since:%Y-%m-%d}")
    return run


@lru_cache(maxsize=50_000)
def _last_run(ticks: TimetableTicks, instant: datetime) -> DagRunInfo:
    reach = 3 * ticks.shortest_gap  # More than is needed, as in `_last_tick`.
    while tick_of(run := _ask(ticks, instant - reach, None)) > instant:
        if reach > 4000 * DAY:
            raise ticks.unknown(f"it has no run before {instant:%Y-%m-%d}")
        reach *= 2
    while tick_of(following := _ask(ticks, None, run)) <= instant:
        run = following
    return run
