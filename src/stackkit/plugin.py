"""Registers stackkit with Airflow, in every process."""

from airflow.plugins_manager import AirflowPlugin

from stackkit.code_versions.listener import CodeReporter
from stackkit.timetable import PeriodTimetable
from stackkit.twins.timetable import UnscheduledTimetable


class StackkitPlugin(AirflowPlugin):
    name = "stackkit"
    timetables = [PeriodTimetable, UnscheduledTimetable]  # noqa: RUF012
    listeners = [CodeReporter()]  # noqa: RUF012
