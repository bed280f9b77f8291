"""Groups within groups, in place of SubDAGs."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TaskGroup, task_group

from samples.patterns.arguments import pattern


@task_group
def region() -> None:
    with TaskGroup("checks") as checks:
        EmptyOperator(task_id="row_count")
        EmptyOperator(task_id="no_duplicates")
    EmptyOperator(task_id="load") >> checks


with DAG("pattern_task_groups", **pattern(__file__)) as dag:
    publish = EmptyOperator(task_id="publish")
    for name in ("europe", "asia"):
        region.override(group_id=name)() >> publish
