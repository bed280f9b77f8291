"""DAGs for the tests of the Pipelines page. None is ever scheduled."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

import stackkit


def quiet():
    options = {"default_args": {"retries": 0}, "is_paused_upon_creation": False, "tags": ["no-alerts"]}
    return stackkit.daily(first_day="2999-01-01", deadline=None, **options)


with DAG("page_top", **quiet()):
    EmptyOperator(task_id="work")
with DAG("page_middle", **quiet()):
    stackkit.wait_for("page_top")
with DAG("page_opted_out", **quiet()):
    stackkit.wait_for("page_top", follow=False)
with DAG("page_plain", **quiet()):
    ExternalTaskSensor(task_id="wait", external_dag_id="page_middle", poke_interval=1, timeout=600)
with DAG("page_markup", **quiet()):
    stackkit.wait_for("<img src=x onerror=alert(1)>", task_id="wait")
