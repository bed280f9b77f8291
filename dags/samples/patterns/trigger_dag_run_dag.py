"""One DAG starts another, hands it a value and waits for it."""

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, get_current_context, task

from samples.patterns.arguments import pattern


@task
def export() -> str:
    return "exported " + get_current_context()["params"]["region"]


with DAG("pattern_trigger_dag_run", **pattern(__file__)) as caller:
    TriggerDagRunOperator(
        task_id="start_export",
        trigger_dag_id="pattern_triggered",
        conf={"region": "europe"},
        logical_date=None,  # A DAG has one run for a date, but any number without one.
        fail_when_dag_is_paused=True,  # Otherwise the run stays queued, and this task waits for ever.
        wait_for_completion=True,
        poke_interval=2,
    )

with DAG("pattern_triggered", **pattern(__file__), params={"region": "everywhere"}) as called:
    export()
