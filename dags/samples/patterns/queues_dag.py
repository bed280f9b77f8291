"""Send a task to the workers that listen on one Celery queue."""

import socket

from airflow.sdk import DAG, task

from samples.patterns.arguments import pattern


@task
def name_worker() -> str:
    return socket.gethostname()


with DAG("pattern_queues", **pattern(__file__)) as dag:
    name_worker.override(task_id="light")() >> name_worker.override(task_id="heavy", queue="heavy")()
