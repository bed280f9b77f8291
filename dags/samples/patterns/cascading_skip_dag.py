"""A skip travels downstream until a trigger rule stops it."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, chain, task
from airflow.sdk.exceptions import AirflowSkipException

from samples.patterns.arguments import pattern


@task
def find_work() -> None:
    raise AirflowSkipException("There is nothing to do today.")


@task.short_circuit
def is_there_work() -> bool:
    return False


with DAG("pattern_cascading_skip", **pattern(__file__)) as dag:
    chain(
        find_work(),
        EmptyOperator(task_id="transform"),
        EmptyOperator(task_id="load"),
        EmptyOperator(task_id="report", trigger_rule="none_failed"),
    )
    is_there_work() >> EmptyOperator(task_id="report_after_short_circuit", trigger_rule="none_failed")
