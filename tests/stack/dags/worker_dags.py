"""DAGs for the tests of workers."""

import builtins
import threading

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.sdk import DAG, Variable, task

with DAG("until_released") as until_released:
    PythonSensor.partial(
        task_id="hold", python_callable=lambda: Variable.get("released", None), poke_interval=1
    ).expand(op_args=[[]] * 4)

with DAG("no_free_slot") as no_free_slot:
    task(lambda: None, task_id="wait", queue="unserved")()

SLOTS = 16

with DAG("fills_a_worker") as fills_a_worker:
    for number in range(SLOTS):
        task(lambda: threading.Event().wait(), task_id=f"hold{number}")()


def leave_a_mark() -> None:
    assert not hasattr(builtins, "mark"), "An earlier task ran in this process."
    builtins.mark = True


with DAG("leaves_marks") as leaves_marks:
    for number in range(SLOTS + 1):  # So that a slot is used twice.
        task(leave_a_mark, task_id=f"mark{number}")()
