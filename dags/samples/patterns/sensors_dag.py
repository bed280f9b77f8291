"""Three ways to wait for the same moment."""

from datetime import UTC, datetime, timedelta

from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.sdk import DAG, PokeReturnValue, task

from samples.patterns.arguments import pattern


@task
def pick_moment() -> str:
    return (datetime.now(UTC) + timedelta(seconds=15)).isoformat()


@task.sensor(poke_interval=5, timeout=600)
def has_passed(moment: str) -> PokeReturnValue:
    now = datetime.now(UTC)
    return PokeReturnValue(is_done=now >= datetime.fromisoformat(moment), xcom_value=now.isoformat())


with DAG("pattern_sensors", **pattern(__file__)) as dag:
    moment = pick_moment()
    has_passed.override(task_id="poke", mode="poke")(moment)  # type: ignore[arg-type]
    has_passed.override(task_id="reschedule", mode="reschedule")(moment)  # type: ignore[arg-type]
    moment >> DateTimeSensorAsync(
        task_id="defer",
        target_time="{{ ti.xcom_pull(task_ids='pick_moment') }}",
        timeout=600,
        # A trigger that fires just as its task defers can cost the task a try.
        retries=2,
        retry_delay=timedelta(seconds=2),
    )
