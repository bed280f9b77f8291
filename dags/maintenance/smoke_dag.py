"""Run by `scripts/stack smoke`: one task on a worker, and one that passes through the triggerer."""

from datetime import timedelta
from typing import Any

from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, task

with DAG("smoke", is_paused_upon_creation=False, tags=["maintenance"], doc_md=__doc__) as dag:

    @task
    def echo(dag_run: Any = None) -> None:
        print(f"The word is {dag_run.conf.get('word')}.")

    echo() >> WaitSensor(task_id="defer", time_to_wait=timedelta(seconds=2), deferrable=True)
