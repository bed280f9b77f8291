"""The timetable behind `daily`, `hourly` and `weekly`."""

from __future__ import annotations

from datetime import date
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from stackkit.periods import cadence_of

# The DAG's start_date. A manual run dated before start_date gets no tasks, so it lies far back.
BEGINNING = date(1970, 1, 2)


class PeriodTimetable(CronDataIntervalTimetable):
    """Runs each period once it has ended, from `first_day` on. Earlier periods run when asked for."""

    def __init__(
        self, cron: str, timezone: Any, *, first_day: date = BEGINNING, scheduled: bool = True
    ) -> None:
        super().__init__(cron, pendulum.timezone(timezone) if isinstance(timezone, int) else timezone)
        self.first_day = first_day
        self.can_be_scheduled = scheduled

    def serialize(self) -> dict[str, Any]:
        own = {"first_day": self.first_day.isoformat(), "scheduled": self.can_be_scheduled}
        return super().serialize() | own

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> PeriodTimetable:
        first_day = date.fromisoformat(data["first_day"])
        return cls(data["expression"], data["timezone"], first_day=first_day, scheduled=data["scheduled"])

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        # Airflow passes the logical date here. Its own answer would be the period before that date.
        period = cadence_of(self).period_of_date(run_after)
        return DataInterval(pendulum.instance(period.start), pendulum.instance(period.end))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if not self.can_be_scheduled:
            return None
        # The scheduler asks from start_date on; a backfill asks from its own first day.
        if restriction.earliest is None or restriction.earliest.date() <= BEGINNING:
            first = pendulum.instance(cadence_of(self).midnight(self.first_day))
            restriction = restriction._replace(earliest=first)
        return super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
