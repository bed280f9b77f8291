"""The other contract tests rely on this fixture to store what Airflow stores."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.utils.session import create_session
from sqlalchemy import text

DAY = datetime(2020, 3, 5, tzinfo=UTC)


def etl(*task_ids):
    with DAG("etl", schedule="@daily", start_date=DAY) as dag:
        for task_id in task_ids:
            BashOperator(task_id=task_id, bash_command="true", retries=1)
    return dag


def test_airflow_sees_the_dag_and_its_runs(metadata):
    metadata.add_dag(etl("load"))
    run = metadata.add_run("etl", DAY, "running")
    metadata.retry(run, "load")
    assert (metadata.task(run, "load").state, metadata.task(run, "load").try_number) == ("success", 2)
    metadata.add_dag(etl("load", "check"))
    later = metadata.add_run("etl", "2020-03-06", tasks={"check": "skipped"})
    assert [metadata.task(later, each).state for each in ("load", "check")] == ["success", "skipped"]
    with create_session() as session:
        runs = session.execute(text("SELECT state, end_date IS NULL FROM dag_run ORDER BY logical_date")).all()
    assert runs == [("running", True), ("success", False)]


def test_each_test_starts_empty_with_every_schema(metadata):
    for table in ("dag_run", "ab_user", "stackkit.applied"):
        assert metadata.sql(f"SELECT count(*) FROM {table}") == [(0,)]
