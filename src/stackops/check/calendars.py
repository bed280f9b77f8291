"""The runs that a DAG's schedule makes, asked of its own timetable."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

import pendulum
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.base import DagRunInfo, TimeRestriction, Timetable
from airflow.timetables.interval import DeltaDataIntervalTimetable
from airflow.timetables.simple import AssetTriggeredTimetable
from airflow.timetables.trigger import DeltaTriggerTimetable

from stackkit.periods import DAY, INSTANT, UnsupportedSchedule, is_scheduled
from stackops.check.parsing import Parsed

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Three stretches, four months apart, take in summer and winter time. 25 runs are a whole day of hours.
STRETCHES, STRETCH_RUNS, APART = 3, 25, 122 * DAY


class Calendar:
    def __init__(self, parsed: Parsed) -> None:
        self.dag = parsed.stored
        timetable = self.dag.timetable
        self.timetable: Timetable = timetable.timetable if isinstance(timetable, AssetOrTimeSchedule) else timetable
        self.only_assets = isinstance(self.timetable, AssetTriggeredTimetable)
        self.in_time = bool(timetable.periodic and is_scheduled(timetable) and not timetable.partitioned)
        self.by_interval = isinstance(self.timetable, DeltaDataIntervalTimetable | DeltaTriggerTimetable)
        # Such a DAG counts its intervals from the moment at which it was first scheduled.
        self.drifts = isinstance(self.timetable, DeltaTriggerTimetable) and not self.dag.catchup

    def runs_from(self, earliest: datetime) -> Iterator[DagRunInfo]:
        limits = TimeRestriction(pendulum.instance(self._on_grid(earliest)), None, catchup=True)
        run = None
        while run := self._next_run(run, limits):
            if run.logical_date and run.logical_date >= earliest:
                yield run

    def first_run(self) -> DagRunInfo | None:
        """The one with which the scheduler would begin."""
        start, end = (day and pendulum.instance(day) for day in (self.dag.start_date, self.dag.end_date))
        return self._next_run(None, TimeRestriction(start, end, self.dag.catchup)) if self.in_time else None

    def run_at(self, logical_date: datetime) -> DagRunInfo | None:
        # Just before a clock change Airflow finds some runs only when asked from a moment earlier.
        firsts = (next(self.runs_from(logical_date - early), None) for early in (timedelta(), INSTANT))
        return next((run for run in firsts if run and run.logical_date == logical_date), None)

    def samples(self) -> list[DagRunInfo]:
        """Some runs of the year to come."""
        if not self.in_time:
            return []
        first = max(datetime.now(UTC), self.dag.start_date or EPOCH)
        last = min(first + 366 * DAY, self.dag.end_date or first + 366 * DAY)
        stretches = (islice(self.runs_from(first + index * APART), STRETCH_RUNS) for index in range(STRETCHES))
        runs = {run.logical_date: run for stretch in stretches for run in stretch}
        return [run for date, run in runs.items() if date and date <= last]

    def _next_run(self, last: DagRunInfo | None, limits: TimeRestriction) -> DagRunInfo | None:
        try:
            run = self.timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=limits)
        except Exception as error:  # The user's code.
            raise UnsupportedSchedule(self.timetable.summary, f"it raised {error!r}") from error
        if run and last and run.run_after <= last.run_after:
            raise UnsupportedSchedule(self.timetable.summary, f"it has no run after {last.run_after:%Y-%m-%d}")
        return run

    def _on_grid(self, instant: datetime) -> datetime:
        """An interval has no ticks of its own: they count from start_date or, without catch-up, from 1970."""
        if not self.by_interval:
            return instant
        seconds = self.timetable.serialize()["delta"]
        if isinstance(seconds, dict):  # Months, which differ in length.
            return self.dag.start_date or instant
        origin = self.dag.start_date if self.dag.catchup else EPOCH
        return instant - timedelta(seconds=(instant.timestamp() - origin.timestamp()) % seconds)
