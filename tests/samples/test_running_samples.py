"""The samples under `stack run`, against real Postgres, OpenSSH and the Databricks stand-in."""

from datetime import UTC, date, datetime, timedelta

import psycopg
import pytest

from support.sales import WRONG_CUSTOMERS, sales_file

DAY = date(2014, 3, 5)


@pytest.fixture
def scratch(warehouse, new_database, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE_TEST", new_database())
    yield
    with psycopg.connect(warehouse) as production:
        for table in ("sales", "intake_ledger", "intake_versions", "customers", "customer_segments"):
            assert production.execute(f"SELECT * FROM {table}").fetchall() == []


def test_sales_and_then_customers(run_dag, sftp_server, scratch, scratch_warehouse):
    sftp_server.put(f"sales_{DAY}.csv", sales_file(DAY), age=3600)
    assert run_dag("sales", DAY).returned["load"] == 30
    assert run_dag("customers", DAY).states == {"wait_for_sales": "success", "update": "success", "catch_up": "skipped"}
    assert scratch_warehouse.execute("SELECT * FROM customers").fetchall()
    assert scratch_warehouse.execute(WRONG_CUSTOMERS).fetchall() == []


def test_yesterdays_missing_file_is_not_waited_for(run_dag, sftp_server, scratch):
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    error = str(run_dag("sales", yesterday, wait=3600, check=False).errors["wait_for_file"])
    assert f"sales_{yesterday}.csv" in error
    assert "by itself" not in error


@pytest.mark.long
def test_a_databricks_workflow(run_dag, sftp_server, scratch, scratch_warehouse, workspace):
    sftp_server.put(f"sales_{DAY}.csv", sales_file(DAY), age=3600)
    run_dag("sales", DAY)
    run_dag("customers", DAY)
    run_dag("customer_segments", DAY)
    assert scratch_warehouse.execute("SELECT * FROM customer_segments").fetchall()
    assert workspace.executions(run_name="customer_segments_test.measure")


@pytest.mark.long
@pytest.mark.parametrize(
    "name",
    [
        *("asset_producer", "asset_consumer", "branching", "cascading_skip", "chain", "depends_on_past"),
        *("external_python", "latest_only", "mapping", "queues", "sensors", "setup_teardown", "task_groups"),
        *("taskflow", "trigger_dag_run"),
    ],
)
def test_a_pattern(run_dag, name):
    assert "success" in run_dag(f"pattern_{name}", DAY).states.values()
