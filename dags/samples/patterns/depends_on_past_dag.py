"""A task that waits for its own success in the run before."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, get_current_context, task

from samples.patterns.arguments import pattern


@task(depends_on_past=True)
def carry_balance_forward() -> None:
    if get_current_context()["params"]["fail"]:
        raise RuntimeError("This task fails on purpose, and holds up the days after it.")


with DAG("pattern_depends_on_past", **pattern(__file__), params={"fail": False}) as dag:
    EmptyOperator(task_id="load_day") >> carry_balance_forward()
