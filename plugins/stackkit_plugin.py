"""Registers stackkit with Airflow."""

from airflow.plugins_manager import AirflowPlugin

from stackkit.timetable import PeriodTimetable


class StackkitPlugin(AirflowPlugin):
    name = "stackkit"
    timetables = [PeriodTimetable]  # noqa: RUF012
