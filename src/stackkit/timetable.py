"""The timetable behind `hourly`, `daily`, `weekly` and `monthly`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from typing import Any

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction
from airflow.timetables.interval import CronDataIntervalTimetable

from stackkit.periods import Cadence

# The DAG's start_date. A manual run dated before start_date gets no tasks, so it lies far back.
BEGINNING = date(1970, 1, 2)


class PeriodTimetable(CronDataIntervalTimetable):
    """Runs each period once it has ended, from `first_day` on. Earlier periods run when asked for."""

    def __init__(
        self,
        cron: str,
        timezone: Any,
        *,
        first_day: date = BEGINNING,
        scheduled: bool = True,
        holidays: Iterable[date] = (),
        former_timezones: Iterable[Sequence[Any]] = (),
    ) -> None:
        super().__init__(cron, pendulum.timezone(timezone) if isinstance(timezone, int) else timezone)
        self.first_day = first_day
        self.can_be_scheduled = scheduled
        plain = super().serialize()
        self.cadence = Cadence(
            plain["expression"],
            plain["timezone"],
            holidays=frozenset(holidays),
            former_timezones=tuple((name, until) for name, until in former_timezones),
        )
        if self.cadence.holidays:
            self.description += ", except on holidays"

    def serialize(self) -> dict[str, Any]:
        own = {"first_day": self.first_day.isoformat(), "scheduled": self.can_be_scheduled}
        optional = {
            "holidays": sorted(day.isoformat() for day in self.cadence.holidays),
            "former_timezones": [list(each) for each in self.cadence.former_timezones],
        }
        return super().serialize() | own | {name: value for name, value in optional.items() if value}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> PeriodTimetable:
        return cls(
            data["expression"],
            data["timezone"],
            first_day=date.fromisoformat(data["first_day"]),
            scheduled=data["scheduled"],
            holidays=map(date.fromisoformat, data.get("holidays", ())),
            former_timezones=data.get("former_timezones", ()),
        )

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        # Airflow passes the logical date here. Its own answer would be the period before that date.
        period = self.cadence.period_of_date(run_after, datetime.now(UTC))
        return DataInterval(pendulum.instance(period.start), pendulum.instance(period.end))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        if not self.can_be_scheduled:
            return None
        # At some clock changes Airflow's own method loses a day, or raises and so stops the DAG for good.
        cadence, earliest = self.cadence, restriction.earliest
        # The scheduler asks from start_date on; a backfill asks from its own first day.
        asked_for = earliest if earliest and earliest.date() > BEGINNING else None
        first = asked_for or cadence.midnight(self.first_day)
        period = cadence.period_at(first)
        if period.start < first:
            period = cadence.following(period)
        if not restriction.catchup:
            period = max(period, cadence.previous(cadence.period_at(datetime.now(UTC))))
        if last := last_automated_data_interval:
            after = cadence.period_of_date(last.end)
            # After a change of schedule that period can have begun before the last run's did.
            period = max(period, after if after.start > last.start else cadence.following(after))
        if restriction.latest and period.start > restriction.latest:
            return None
        return DagRunInfo.interval(pendulum.instance(period.start), pendulum.instance(period.end))
