"""Which date a plain ExternalTaskSensor waits for. Airflow leaves that out of a serialised DAG."""

from datetime import timedelta
from typing import Any

FIELD = "upstream_offset_seconds"


def offset_seconds_of(task: Any) -> float | None:
    """From the task's logical date to the awaited one. None if only a run can tell."""
    if FIELD in vars(task):
        return vars(task)[FIELD]
    if "execution_delta" not in vars(task) or task.execution_date_fn:
        return None
    return -(task.execution_delta or timedelta()).total_seconds()


def serialize_execution_delta() -> None:
    """Only for the DAG processor: template fields are the ones that reach the metadata database."""
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

    class Offset:
        def __get__(self, task: Any, owner: type) -> float | None:
            return None if task is None else offset_seconds_of(task)

    if FIELD not in ExternalTaskSensor.template_fields:
        setattr(ExternalTaskSensor, FIELD, Offset())
        ExternalTaskSensor.template_fields = [*ExternalTaskSensor.template_fields, FIELD]
