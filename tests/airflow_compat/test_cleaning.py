"""Airflow's `db clean`, on rows that have aged."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from stackops.airflow_compat.cleaning import clean_metadata
from stackops.errors import Problem
from support.alerts import cancelled_backfill_run

BEFORE = datetime.now(UTC) - timedelta(days=90)


@pytest.fixture
def aged(metadata):
    """Two DAGs with runs and a cancelled backfill from 100 days ago. One's file was deleted then."""
    for dag_id in ("gone", "kept"):
        with DAG(dag_id, schedule="@daily", start_date=datetime(2020, 1, 1, tzinfo=UTC)) as dag:
            EmptyOperator(task_id="load")
        metadata.add_dag(dag)
        metadata.add_run(dag_id, "2020-03-01")
        metadata.add_run(dag_id, "2020-03-02")
        cancelled_backfill_run(metadata, dag_id, "2020-02-01")
    for table, column in [("dag_run", "start_date"), ("task_instance", "start_date"), ("dag_version", "created_at")]:
        metadata.sql(f"UPDATE {table} SET {column} = {column} - interval '100 days'")
    metadata.sql("UPDATE dag SET is_stale = true, last_parsed_time = now() - interval '100 days' WHERE dag_id = 'gone'")
    return metadata


def test_h8_a_deleted_dag_with_a_cancelled_backfill_is_cleaned_out(aged):
    clean_metadata(aged.session, BEFORE)
    assert aged.sql("SELECT dag_id FROM dag") == [("kept",)]
    left = aged.sql("SELECT dag_id, CAST(CAST(logical_date AS date) AS text) FROM dag_run ORDER BY 2")
    assert left == [("kept", "2020-02-01"), ("kept", "2020-03-02")]


@pytest.mark.long
def test_a_failure_names_its_cause(aged):
    aged.sql("CREATE TABLE mine (dag_id text REFERENCES dag); INSERT INTO mine VALUES ('gone')")
    with pytest.raises(Problem, match=r"db clean` failed. .*violates foreign key constraint .mine"):
        clean_metadata(aged.session, BEFORE)
