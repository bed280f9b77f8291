"""Registers what stackkit.alerts needs in the scheduler, the API server and the tasks."""

from airflow.plugins_manager import AirflowPlugin

from stackkit.alerts import listener
from stackkit.alerts.deadline import QueuedUnlessBackfill


class AlertsPlugin(AirflowPlugin):
    name = "stackkit_alerts"
    deadline_references = [QueuedUnlessBackfill]  # noqa: RUF012
    listeners = [listener]  # noqa: RUF012
