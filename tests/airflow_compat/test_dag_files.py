"""What `stack check` takes from Airflow's insides. tests/check covers the reading of files."""

from datetime import UTC, datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from stackops.airflow_compat.dag_files import DatabaseFacts, call_with_context, database_facts
from support.metadata import airflow_connected_to

FIRST, SECOND = (datetime(2024, 5, day, tzinfo=UTC) for day in (1, 2))


def test_pools_and_first_runs_are_read(metadata):
    for name in ("good", "bad"):
        with DAG(name, schedule="@daily", start_date=FIRST) as dag:
            EmptyOperator(task_id="only")
        metadata.add_dag(dag)
    metadata.add_run("good", SECOND)
    metadata.add_run("good", FIRST, "failed")
    metadata.add_run("bad", SECOND, "failed")
    assert database_facts() == DatabaseFacts({"default_pool"}, {"good": FIRST, "bad": SECOND}, {"good"}, set())


def test_a_database_without_airflows_tables_tells_nothing(postgres):
    with airflow_connected_to(f"{postgres}/postgres"):
        assert database_facts() is None


def test_a_function_gets_only_the_keys_that_it_names():
    assert call_with_context(lambda at, ds: (at, ds), 1, {"ds": 2, "task": 3}) == (1, 2)
