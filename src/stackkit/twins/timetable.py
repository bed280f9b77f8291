"""A twin's timetable: production's meaning of a date, and no runs of its own."""

from __future__ import annotations

from typing import Any

from airflow.timetables.base import DataInterval, TimeRestriction, Timetable
from airflow.timetables.simple import NullTimetable
from pendulum import DateTime

from stackkit.airflow_compat.stored_timetables import coerce_to_core_timetable, decode_timetable, encode_timetable
from stackkit.timetable import PeriodTimetable


def unscheduled(timetable: Any) -> Timetable:
    production = coerce_to_core_timetable(timetable)
    production = getattr(production, "timetable", production)  # The time in AssetOrTimeSchedule.
    if isinstance(production, PeriodTimetable):
        return PeriodTimetable.deserialize(production.serialize() | {"scheduled": False})
    if production.periodic and not production.partitioned:
        return UnscheduledTimetable(production)
    return NullTimetable()


class UnscheduledTimetable(Timetable):
    can_be_scheduled = False
    description = "Never, only when triggered"

    def __init__(self, production: Timetable) -> None:
        self.production = production

    @property
    def summary(self) -> str:
        return "None"

    def serialize(self) -> dict[str, Any]:
        return {"production": encode_timetable(self.production)}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> UnscheduledTimetable:
        return cls(decode_timetable(data["production"]))

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        """The interval of production's scheduled run with this logical date, if there is such a run."""
        scheduled = self.production.next_dagrun_info(
            last_automated_data_interval=None, restriction=TimeRestriction(run_after, None, catchup=True)
        )
        if scheduled and scheduled.data_interval and scheduled.logical_date == run_after:
            return scheduled.data_interval
        return self.production.infer_manual_data_interval(run_after=run_after)

    def next_dagrun_info(self, **_: Any) -> None:
        return None
