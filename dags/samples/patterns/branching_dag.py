"""Take one of two paths, and join them again."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Param, get_current_context, task

from samples.patterns.arguments import pattern


@task.branch
def choose() -> str:
    return "load_" + get_current_context()["params"]["load"]


with DAG(
    "pattern_branching",
    **pattern(__file__),
    params={"load": Param("changes", enum=["changes", "everything"])},
) as dag:
    paths = [EmptyOperator(task_id="load_changes"), EmptyOperator(task_id="load_everything")]
    choose() >> paths
    paths >> EmptyOperator(task_id="join", trigger_rule="none_failed_min_one_success")
    paths >> EmptyOperator(task_id="join_with_default_rule")
