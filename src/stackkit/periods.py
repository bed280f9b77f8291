"""Which stretch of time a run is for, on any schedule."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cached_property, lru_cache
from itertools import count
from typing import Any

import pendulum
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable
from croniter import croniter

INSTANT = timedelta(seconds=1)
DAY = timedelta(days=1)


class UnsupportedSchedule(ValueError):
    pass


@dataclass(frozen=True, order=True)
class Period:
    """From one tick of a schedule to the next. Both ends are in UTC, where no hour comes twice."""

    start: datetime
    end: datetime
    zone: tzinfo = field(default=UTC, compare=False)

    @property
    def local_start(self) -> datetime:
        return self.start.astimezone(self.zone)

    @property
    def local_end(self) -> datetime:
        return self.end.astimezone(self.zone)

    @property
    def day(self) -> date:
        return self.local_start.date()


@dataclass(frozen=True)
class Cadence:
    """A schedule, as the periods that it cuts time into."""

    cron: str
    timezone: str | int = "UTC"
    runs_after_end: bool = True  # False where a run starts at its logical date, as with a plain "@daily".

    @cached_property
    def zone(self) -> tzinfo:
        return pendulum.timezone(self.timezone)

    @cached_property
    def once_an_hour(self) -> bool:
        """At most one run in any hour."""
        return _is_single(croniter.expand(self.cron)[0][0])

    @cached_property
    def once_a_day(self) -> bool:
        """At most one run on any day."""
        return self.once_an_hour and _is_single(croniter.expand(self.cron)[0][1])

    def midnight(self, day: date) -> datetime:
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def period_at(self, instant: datetime) -> Period:
        return _period_at(self, _utc(instant))

    def previous(self, period: Period) -> Period:
        return self.period_at(period.start - INSTANT)

    def following(self, period: Period) -> Period:
        return Period(period.end, _next_tick(self, period.end), self.zone)

    def periods_between(self, start: datetime, end: datetime) -> Iterator[Period]:
        """The periods that begin at or after `start` and before `end`."""
        period = self.period_at(start)
        while period.start < end:
            if period.start >= start:
                yield period
            period = self.following(period)

    def periods_of_days(self, first: date, last: date) -> Iterator[Period]:
        return self.periods_between(self.midnight(first), self.midnight(last + DAY))

    def period_of_date(self, logical_date: datetime) -> Period:
        """A dated run is for that date, whatever the time of day at which the schedule runs."""
        instant = _utc(logical_date)
        period = self.period_at(instant)
        if period.start == instant or not self.once_a_day:
            return period
        # A date typed without a time reaches us as midnight UTC, which is the day before in the west.
        day = instant.date() if instant.time() == time() else instant.astimezone(self.zone).date()
        return self.period_of_day(day)

    def period_of_day(self, day: date) -> Period:
        """The last period to begin on that day or before it."""
        return self.period_at(self.midnight(day + DAY) - INSTANT)

    def period_of_run(self, logical_date: datetime | None, run_after: datetime) -> Period:
        """An undated run is for the last complete period."""
        if logical_date is not None:
            return self.period_of_date(logical_date)
        return self.previous(self.period_of_date(run_after.replace(microsecond=0) + INSTANT / 2))

    def due(self, period: Period) -> datetime:
        """When the schedule starts this period's run."""
        return period.end if self.runs_after_end else period.start

    def label(self, period: Period) -> str:
        return period.day.isoformat() if self.once_a_day else f"{period.local_start:%Y-%m-%d %H:%M}"


def cadence_of(timetable: Any) -> Cadence:
    """The cadence of a DAG's timetable. A DAG that has no schedule in time counts in UTC days."""
    timetable = coerce_to_core_timetable(getattr(timetable, "production", timetable))  # A twin's, unwrapped.
    if isinstance(timetable, AssetOrTimeSchedule):
        return cadence_of(timetable.timetable)
    if isinstance(timetable, CronDataIntervalTimetable | CronTriggerTimetable) and not timetable.partitioned:
        fields = timetable.serialize()
        after_end = isinstance(timetable, CronDataIntervalTimetable) or bool(fields["interval"])
        return Cadence(fields["expression"], fields["timezone"], after_end)
    if isinstance(timetable, DeltaDataIntervalTimetable | DeltaTriggerTimetable):
        fields = timetable.serialize()
        after_end = isinstance(timetable, DeltaDataIntervalTimetable) or bool(fields["interval"])
        if cron := _cron_of_interval(fields["delta"]):
            return Cadence(cron, "UTC", after_end)
    elif not timetable.periodic:
        return Cadence("0 0 * * *")
    raise UnsupportedSchedule(
        f"The schedule {timetable.summary!r} has no fixed periods. "
        "Use a cron expression, or an interval that divides an hour or a day."
    )


def _cron_of_interval(seconds: Any) -> str | None:
    """Each period of this cron holds exactly one run of the interval, wherever its runs began."""
    if seconds == 86400:
        return "0 0 * * *"
    if seconds in [hours * 3600 for hours in (1, 2, 3, 4, 6, 8, 12)]:
        return f"0 */{int(seconds) // 3600} * * *"
    if seconds in [minutes * 60 for minutes in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]:
        return f"*/{int(seconds) // 60} * * * *"
    return None


def _is_single(values: list[Any]) -> bool:
    return len(values) == 1 and values != ["*"]


def _utc(instant: datetime) -> datetime:
    return datetime.fromtimestamp(instant.timestamp(), UTC)


@lru_cache
def _timetable(cadence: Cadence) -> CronTriggerTimetable:
    return CronTriggerTimetable(cadence.cron, timezone=pendulum.timezone(cadence.timezone))


@lru_cache(maxsize=50_000)
def _next_tick(cadence: Cadence, tick: datetime) -> datetime:
    # Airflow's own timetable takes the step, so that we agree with the scheduler about clock changes.
    info = _timetable(cadence).next_dagrun_info(
        last_automated_data_interval=DataInterval.exact(pendulum.instance(tick)),
        restriction=TimeRestriction(None, None, catchup=True),
    )
    assert info
    return _utc(info.run_after)


@lru_cache(maxsize=50_000)
def _period_at(cadence: Cadence, instant: datetime) -> Period:
    # Near a clock change Airflow's steps back do not retrace its steps forward, and can even lead into
    # the future. So go back further than needed, and walk forward as the scheduler does.
    clock = croniter(cadence.cron, instant.astimezone(cadence.zone).replace(tzinfo=None))
    for steps in count(1):
        start = _utc(clock.get_prev(datetime).replace(tzinfo=cadence.zone))
        if steps >= 3 and start <= instant:
            break
    while (end := _next_tick(cadence, start)) <= instant:
        start = end
    return Period(start, end, cadence.zone)
