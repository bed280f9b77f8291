"""Which stretch of time a run is for, on any schedule."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Any

import pendulum
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable

from stackkit.airflow_compat.timetables import core_timetable, timezone_of
from stackkit.ticks import DAY as DAY
from stackkit.ticks import INSTANT as INSTANT
from stackkit.ticks import CronTicks, TimetableTicks, end_of, ever_fires, utc
from stackkit.ticks import UnsupportedSchedule as UnsupportedSchedule


@dataclass(frozen=True, order=True)
class Period:
    """The time that one run is for: from `start` up to, but not including, `end`. Both are in UTC."""

    start: datetime
    end: datetime
    zone: tzinfo = field(default=UTC, compare=False)
    tick: datetime | None = field(default=None, compare=False, repr=False)

    @property
    def logical_date(self) -> datetime:
        """That of its scheduled run. In a stackkit DAG it is `start`."""
        return self.tick or self.start

    @property
    def local_start(self) -> datetime:
        """`start` in the schedule's time zone."""
        return self.start.astimezone(self.zone)

    @property
    def local_end(self) -> datetime:
        """`end` in the schedule's time zone."""
        return self.end.astimezone(self.zone)

    @property
    def named_after(self) -> datetime:
        """The moment that it goes by: its logical date if that lies within it, or else its start."""
        return (self.logical_date if self.start <= self.logical_date < self.end else self.start).astimezone(self.zone)

    @property
    def day(self) -> date:
        """Its business day. In a stackkit DAG it is the day on which it starts."""
        return self.named_after.date()


@dataclass(frozen=True)
class Cadence:
    """A schedule, as the periods that it cuts time into. Each begins where the one before it ends."""

    cron: str
    timezone: str | int = "UTC"
    runs_after_end: bool = True  # False where a run starts at its logical date, as with a plain "@daily".
    holidays: frozenset[date] = frozenset()
    former_timezones: tuple[tuple[str, float], ...] = ()  # Oldest first, each with the time until which it held.
    custom: TimetableTicks | None = None  # In place of `cron`.

    @cached_property
    def ticks(self) -> CronTicks | TimetableTicks:
        return self.custom or CronTicks(self.cron, self.timezone, self.holidays)

    @cached_property
    def zone(self) -> tzinfo:
        return pendulum.timezone(self.timezone)

    @property
    def once_an_hour(self) -> bool:
        """At most one run in any hour."""
        return self.ticks.once_an_hour

    @property
    def once_a_day(self) -> bool:
        """At most one run on any day."""
        return self.ticks.once_a_day

    @cached_property
    def dated_at_end(self) -> bool:
        """As with a plain "@monthly", whose run of 1 January is for December."""
        return not self.runs_after_end and self.ticks.shortest_gap > DAY

    @cached_property
    def signature(self) -> str:
        """Changes whenever the periods do."""
        rest = [self.runs_after_end, sorted(map(str, self.holidays)), self.custom and self.custom.identity]
        return f"{self.cron}/{self.timezone}/{sha256(json.dumps(rest).encode()).hexdigest()[:12]}"

    def midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def period_at(self, instant: datetime) -> Period:
        """The period that holds this instant."""
        return _period_at(self, utc(instant))

    def previous(self, period: Period) -> Period:
        return self.period_at(period.start - INSTANT)

    def following(self, period: Period) -> Period:
        return _period_of_tick(self, self.ticks.after(period.logical_date))

    def periods_between(self, start: datetime, end: datetime) -> Iterator[Period]:
        """The periods that begin at or after `start` and before `end`."""
        period = self.period_at(start)
        while period.start < end:
            if period.start >= start:
                yield period
            period = self.following(period)

    def periods_of_days(self, first: date, last: date) -> Iterator[Period]:
        """The periods whose business day is one of these."""
        period = self.period_at(self.midnight(first))
        while period.day <= last:
            if period.day >= first:
                yield period
            period = self.following(period)

    def period_of_day(self, day: date) -> Period:
        """The last period whose business day is that day or an earlier one."""
        period = self.period_at(self.midnight(day + DAY) - INSTANT)
        return period if period.day <= day else self.previous(period)

    def period_run_by(self, day: date) -> Period:
        """The period of the last run whose logical date is that day or an earlier one."""
        return _period_of_tick(self, self.ticks.at_or_before(self.midnight(day + DAY) - INSTANT))

    def period_of_date(self, logical_date: datetime, run_after: datetime | None = None) -> Period:
        """A dated run is for that date, whatever the time of day or the zone in which the schedule now runs."""
        instant = utc(logical_date)
        tick = self.ticks.at_or_before(instant)
        if tick == instant or not self.once_a_day:
            return _period_of_tick(self, tick)
        return self.period_run_by(instant.astimezone(self._zone_meant(instant, run_after or instant)).date())

    def period_of_run(self, logical_date: datetime | None, run_after: datetime) -> Period:
        """An undated run is for the last complete period."""
        if logical_date is not None:
            return self.period_of_date(logical_date, run_after)
        latest = self.period_of_date(run_after.replace(microsecond=0) + INSTANT / 2)
        return latest if self.dated_at_end else self.previous(latest)

    def logical_dates(self, first: Period, last: Period) -> tuple[datetime, datetime]:
        """Every dated run of the periods from `first` to `last` has its logical date between these two."""
        slack = 2 * DAY if self.once_a_day else timedelta()
        return first.logical_date - slack, self.ticks.after(last.logical_date) + slack

    def data_interval(self, period: Period) -> tuple[datetime, datetime]:
        """What Airflow gives this period's scheduled run."""
        tick = period.logical_date
        return tick, period.end if self.runs_after_end else tick

    def due(self, period: Period) -> datetime:
        """When the schedule starts this period's run."""
        if self.custom:
            return utc(self.custom.run_at(period.logical_date).run_after)
        return self.data_interval(period)[1]

    def label(self, period: Period) -> str:
        return period.day.isoformat() if self.once_a_day else f"{period.named_after:%Y-%m-%d %H:%M}"

    def _zone_meant(self, logical_date: datetime, run_after: datetime) -> tzinfo:
        for name, _ in reversed(self.former_timezones):
            if CronTicks(self.cron, name).at_or_before(logical_date) == logical_date:
                return pendulum.timezone(name)
        if logical_date.time() == time():
            return UTC  # A date typed without a time reaches us so, and is the day before in the west.
        in_force = (name for name, until in self.former_timezones if run_after.timestamp() < until)
        return pendulum.timezone(next(in_force, self.timezone))


@lru_cache(maxsize=100_000)
def _period_at(cadence: Cadence, instant: datetime) -> Period:
    period = _period_of_tick(cadence, cadence.ticks.at_or_before(instant))
    while instant < period.start:
        period = _period_of_tick(cadence, cadence.ticks.at_or_before(period.logical_date - INSTANT))
    while instant >= period.end:
        period = cadence.following(period)
    return period


@lru_cache(maxsize=100_000)
def _period_of_tick(cadence: Cadence, tick: datetime) -> Period:
    if cadence.runs_after_end and not cadence.custom:
        return Period(tick, cadence.ticks.after(tick), cadence.zone, tick)
    before = cadence.ticks.at_or_before(tick - INSTANT)
    return Period(_covered_until(cadence, before), _covered_until(cadence, tick), cadence.zone, tick)


def _covered_until(cadence: Cadence, tick: datetime) -> datetime:
    if cadence.custom and cadence.runs_after_end:
        return end_of(cadence.custom.run_at(tick))
    if cadence.dated_at_end:
        return tick
    # A plain run takes in its own day or hour, but no gap after it: the weekend is Monday's, not Friday's.
    step = cadence.ticks.shortest_gap
    by_the_clock = (tick.astimezone(cadence.zone) + step).replace(fold=1)
    return min(cadence.ticks.after(tick), max(tick + step, utc(by_the_clock)))


def cadence_of(timetable: Any) -> Cadence:
    """The cadence of a DAG's timetable. A DAG that has no schedule in time counts in UTC days."""
    try:
        return _cadence_of(_in_time(getattr(timetable, "production", timetable)))  # A twin's, unwrapped.
    except UnsupportedSchedule:
        raise
    except Exception as error:  # A timetable may be anyone's code, and one DAG's trouble must not stop the others.
        raise UnsupportedSchedule(type(timetable).__name__, f"it raised {error!r}") from error


def _cadence_of(timetable: Any) -> Cadence:
    if isinstance(own := getattr(timetable, "cadence", None), Cadence):
        return own
    if timetable.partitioned:
        raise UnsupportedSchedule(timetable.summary, "its runs are for partitions, and have no logical date")
    if isinstance(timetable, EventsTimetable):
        raise UnsupportedSchedule(timetable.summary, "it is a list of dates, which ends")
    fields, kind = timetable.serialize(), type(timetable)  # A subclass may run at any other times.
    if not timetable.periodic or _never_fires(timetable):
        return Cadence("0 0 * * *")
    if kind is CronDataIntervalTimetable or (kind is CronTriggerTimetable and not fields["interval"]):
        return Cadence(fields["expression"], fields["timezone"], kind is CronDataIntervalTimetable)
    if kind in (DeltaDataIntervalTimetable, DeltaTriggerTimetable) and (cron := _cron_of_interval(fields["delta"])):
        return Cadence(cron, "UTC", kind is DeltaDataIntervalTimetable or bool(fields["interval"]))
    identity = json.dumps([kind.__module__, kind.__qualname__, fields], sort_keys=True, default=str)
    ticks = TimetableTicks(identity, timezone_of(timetable) or "UTC", timetable)
    return Cadence("", ticks.timezone, ticks.has_intervals, custom=ticks)


def is_scheduled(timetable: Any) -> bool:
    """Whether the scheduler ever starts a run on this timetable."""
    return bool(core_timetable(timetable).can_be_scheduled) and not _never_fires(_in_time(timetable))


def _in_time(timetable: Any) -> Any:
    timetable = core_timetable(timetable)
    return timetable.timetable if isinstance(timetable, AssetOrTimeSchedule) else timetable


def _never_fires(timetable: Any) -> bool:
    is_cron = type(timetable) in (CronDataIntervalTimetable, CronTriggerTimetable)
    return is_cron and not ever_fires(timetable.serialize()["expression"])


def _cron_of_interval(seconds: Any) -> str | None:
    """Each period of this cron holds exactly one run of the interval, wherever its runs began."""
    if seconds == 86400:
        return "0 0 * * *"
    if seconds in [hours * 3600 for hours in (1, 2, 3, 4, 6, 8, 12)]:
        return f"0 */{int(seconds) // 3600} * * *"
    if seconds in [minutes * 60 for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]:
        return f"*/{int(seconds) // 60} * * * *"
    return None
