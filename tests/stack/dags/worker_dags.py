"""DAGs for the tests of workers."""

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, Variable, task

with DAG("until_released") as until_released:
    PythonSensor.partial(
        task_id="hold", python_callable=lambda: Variable.get("released", None), poke_interval=1
    ).expand(op_args=[[]] * 4)

with DAG("no_free_slot") as no_free_slot:
    task(lambda: None, task_id="wait", queue="unserved")()
