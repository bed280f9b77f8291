"""What backups read of Airflow's real schema."""

from datetime import UTC, datetime

import psycopg
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

from stackops.airflow_compat.stored_state import runs_active_since, schema_revision
from stackops.airflow_compat.versions import knows_migration


def test_the_revision_is_one_that_airflow_knows_and_an_empty_database_has_none(metadata, new_database):
    with psycopg.connect(metadata.url) as connection:
        assert knows_migration(schema_revision(connection))
    with psycopg.connect(new_database(migrated=False)) as connection:
        assert schema_revision(connection) is None


def test_the_runs_that_may_have_worked_after_a_moment(metadata):
    with DAG("stored", schedule="@daily", start_date=datetime(2020, 1, 1, tzinfo=UTC)) as dag:
        EmptyOperator(task_id="nothing")
    metadata.add_dag(dag)
    metadata.add_run("stored", "2020-03-01")
    metadata.add_run("stored", "2020-03-02", "running")
    moment = datetime.now(UTC)
    metadata.add_run("stored", "2020-03-03", "failed")
    metadata.add_run("stored", None, run_type="manual")
    with psycopg.connect(metadata.url) as connection:
        assert runs_active_since(connection, moment) == [
            ("stored", datetime(2020, 3, day, tzinfo=UTC)) for day in (2, 3)
        ]
