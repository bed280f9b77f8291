"""Every trigger rule, after every kind of outcome."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TaskGroup, TriggerRule, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from samples.patterns.arguments import pattern


@task
def fails() -> None:
    raise AirflowFailException("This task fails on purpose.")


@task
def skips() -> None:
    raise AirflowSkipException("This task skips itself on purpose.")


with DAG("pattern_trigger_rules", **pattern(__file__)) as dag:
    success, failure, skip = EmptyOperator(task_id="succeeds"), fails(), skips()
    end = EmptyOperator(task_id="end", trigger_rule="all_done")

    outcomes: dict[str, list] = {
        "success_and_failure": [success, failure],
        "success_and_skip": [success, skip],
        "only_failure": [failure],
        "only_skip": [skip],
    }
    for name, upstream in outcomes.items():
        with TaskGroup(name):
            for rule in TriggerRule:
                upstream >> EmptyOperator(task_id=rule.value, trigger_rule=rule) >> end
