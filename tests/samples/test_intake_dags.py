"""The two sample DAGs that take files, run against real OpenSSH and Postgres."""

import os
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow.parquet
import pytest

from samples.sales import sales_dag
from samples.sales.source import SALES
from samples.web_events import web_events_dag
from stackkit import facts
from stackkit.intake import ledger
from stackkit.intake.load import compare_with_ledger
from stackkit.intake.reading import RefusedFile
from support.intake import OLD, changes, load_day, outcomes, period_of, query
from support.sales import sales_file

DAY = date(2012, 3, 1)
MADE_UP = sales_file(DAY) + b"SAMPLE-1,1,MUG,2,2012-03-01 09:00:00,1.5,SAMPLE-7,France\n"
EVENTS = b"event_id,occurred_at,visitor_id,page,event_type\nSAMPLE-1,2012-03-01T05:03:00Z,SAMPLE-9,/,view\n"


@pytest.fixture(autouse=True)
def without_deadlines(monkeypatch):
    """Airflow 3.3.2's `dag.test()` crashes when a DAG that has a deadline succeeds."""
    for module in (sales_dag, web_events_dag):
        monkeypatch.setattr(module.dag, "deadline", None)


def states(run):
    return {task.task_id: task.state for task in run.get_task_instances()}


def mark_bundled(warehouse):
    query(warehouse, f"ALTER DATABASE {warehouse.rpartition('/')[2]} SET stack.bundled = 'on'")


def remove_samples(warehouse, dag_module):
    query(warehouse, (Path(dag_module.__file__).parent / "sql/remove_samples.sql").read_text())


def test_sales_loads_a_day(airflow_db, sftp_server, warehouse):
    sftp_server.put("sales_2012-03-01.csv", sales_file(DAY), age=OLD)

    run = sales_dag.dag.test(logical_date=datetime(2012, 3, 1, tzinfo=UTC))

    assert states(run) == dict.fromkeys(["wait_for_file", "load", "check", "done"], "success")
    assert query(warehouse, "SELECT sale_date, count(*) FROM sales GROUP BY 1") == [(DAY, 30)]
    assert query(warehouse, "SELECT dag_id, run_id FROM intake_ledger") == [("sales", run.run_id)]
    load, check = (run.get_task_instance(task).xcom_pull(task, key=facts.KEY) for task in ("load", "check"))
    assert load.keys() == {"rows", "total", "digest", "file"}
    assert [(facts.number(load["total"]),)] == query(warehouse, "SELECT sum(quantity * unit_price) FROM sales")
    assert check.keys() == {"digest"}


def test_a_wait_that_runs_out_is_not_retried(airflow_db, sftp_server, warehouse, monkeypatch):
    monkeypatch.setenv("INTAKE_LONG_PAST", "1e10")
    monkeypatch.setattr(sales_dag.dag.get_task("wait_for_file"), "timeout", 1)

    run = sales_dag.dag.test(logical_date=datetime(2012, 3, 2, tzinfo=UTC))

    sensor = run.get_task_instance("wait_for_file")
    assert (sensor.state, sensor.try_number) == ("failed", 1)
    assert query(warehouse, "SELECT outcome, file FROM intake_ledger") == [("missing", "/sales/sales_2012-03-02.csv")]


def test_web_events_loads_both_targets(airflow_db, sftp_server, warehouse):
    mark_bundled(warehouse)
    sftp_server.put("web_events_2012-03-01T05.csv", EVENTS, "web_events", age=OLD)
    hour = datetime(2012, 3, 1, 5, tzinfo=UTC)

    run = web_events_dag.dag.test(logical_date=hour)

    assert set(states(run).values()) == {"success"}
    at = hour.replace(minute=3)
    assert query(warehouse, "SELECT event_hour, occurred_at FROM web_events") == [(hour, at)]
    archive = pyarrow.parquet.read_table(Path(os.environ["STACK_DATA_DIR"], "archive/web_events/2012-03-01"))
    assert archive["occurred_at"].to_pylist() == [at]

    remove_samples(warehouse, web_events_dag)
    assert query(warehouse, "SELECT * FROM web_events") == []
    assert query(warehouse, "SELECT outcome, row_count FROM intake_accepted") == [("removed", 0)]


def test_a_file_that_only_a_check_refuses_is_not_archived(airflow_db, sftp_server, warehouse):
    sftp_server.put("web_events_2012-03-02T05.csv", EVENTS.replace(b"03-01", b"03-02"), "web_events", age=OLD)

    run = web_events_dag.dag.test(logical_date=datetime(2012, 3, 2, 5, tzinfo=UTC))

    assert (states(run)["load"], states(run)["archive"]) == ("failed", "success")
    assert not Path(os.environ["STACK_DATA_DIR"], "archive/web_events/2012-03-02/05.parquet").exists()


def test_an_hour_without_a_file_is_skipped(airflow_db, sftp_server, warehouse):
    run = web_events_dag.dag.test(logical_date=datetime(2012, 3, 1, 6, tzinfo=UTC))

    assert set(states(run).values()) == {"skipped"}


def test_made_up_rows_stay_out_of_an_external_warehouse(sftp_server, warehouse):
    sftp_server.put("sales_2012-03-01.csv", MADE_UP, age=OLD)

    with pytest.raises(RefusedFile, match="SAMPLE-1 is sample data"):
        load_day(DAY, SALES)

    assert query(warehouse, "SELECT * FROM sales") == []


def test_removed_samples_leave_a_true_ledger_and_do_not_come_back(sftp_server, warehouse):
    mark_bundled(warehouse)
    sftp_server.put("sales_2012-03-01.csv", MADE_UP, age=OLD)
    assert load_day(DAY, SALES) == 31

    remove_samples(warehouse, sales_dag)

    with ledger.connect("warehouse") as db:
        assert compare_with_ledger(db, SALES, period_of(DAY)).row_count == 30
    assert changes(SALES) == []
    assert outcomes(warehouse) == ["loaded", "removed"]
