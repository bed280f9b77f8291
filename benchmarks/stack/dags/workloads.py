"""What the benchmark runs, alike on both sides."""

import time

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain


def tasks(count: int, seconds: float = 0) -> list[PythonOperator]:
    return [
        PythonOperator(task_id=f"t{number}", python_callable=time.sleep, op_args=[seconds]) for number in range(count)
    ]


with DAG("one", is_paused_upon_creation=False) as one:
    tasks(1)
with DAG("chain", is_paused_upon_creation=False) as in_a_row:
    chain(*tasks(20))
with DAG("parallel", is_paused_upon_creation=False) as at_once:
    tasks(200)
with DAG("sleepers", is_paused_upon_creation=False) as sleepers:
    tasks(16, seconds=5)
