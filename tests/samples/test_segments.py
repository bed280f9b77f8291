"""The Databricks samples, whole, with `dag.test()` on real Postgres and the stand-in."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import psycopg
import pytest

from samples.customer_segments.customer_segments_dag import dag
from samples.customer_segments.transfer import SQL
from samples.customers.totals import update_day
from samples.databricks_jobs.databricks_jobs_dag import dag as jobs_dag
from stackkit.databricks.consent import PAID_CLUSTERS
from stackkit.links.link import Link
from support.databricks import drive, register  # noqa: F401

# ruff: noqa: F811

DAY = date(2013, 3, 20)
MIDNIGHT = datetime(2013, 3, 20, tzinfo=UTC)
NOTEBOOKS = ["invoices", "habits", "scores", "labels"]


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    for sample in (dag, jobs_dag):
        monkeypatch.setattr(sample, "deadline", None)  # With one, `dag.test()` crashes on success.
    for task in (*dag.tasks, *jobs_dag.tasks):
        monkeypatch.setattr(task, "retries", 0)
        monkeypatch.setattr(task, "polling_period_seconds", 0.2, raising=False)


@pytest.fixture
def database(warehouse):
    with psycopg.connect(warehouse, autocommit=True) as connection:
        yield connection


def add_sales(database):
    """With ties, cancellations, invoices that span days, lines without a customer, and later days."""
    rng = random.Random(0)
    with database.cursor().copy(
        "COPY sales (sale_date, invoiced_at, invoice_no, stock_code, quantity, unit_price, customer_id) FROM STDIN"
    ) as copy:
        for _ in range(600):
            day, sign = DAY + timedelta(days=rng.randint(-15, 3)), rng.choice([1] * 7 + [-1])
            customer = rng.choice([None, "Zoë's"] + [str(rng.randrange(250))] * 20)
            invoice = f"{'C' if sign < 0 else ''}{customer}-{rng.randrange(4)}"
            price = Decimal(rng.choice(["0.001", "0.1", "0.3", "2.55", "180"]))
            copy.write_row((day, day, invoice, "A", sign * rng.randint(1, 3), price, customer))
    update_customers(database)


def update_customers(database):
    for offset in range(-15, 4):
        update_day(database, DAY + timedelta(days=offset))


def snapshot(database, day=DAY):
    query = "SELECT customer_id, segment FROM customer_segments WHERE segment_date = %s"
    return dict(database.execute(query, [day]).fetchall())


def in_plain_sql(database):
    return dict(database.execute((SQL / "expected_segments.sql").read_text(), {"day": DAY}).fetchall())


def test_four_notebooks_on_two_clusters_give_the_segments_of_plain_sql(workspace, database, register):
    add_sales(database)
    database.execute("INSERT INTO customer_segments VALUES (%s, 'gone', 'x'), ('2013-03-19', 'kept', 'x')", [DAY])
    clusters, executions = len(workspace.clusters()), len(workspace.executions())

    run = register(dag).test(logical_date=MIDNIGHT, mark_success_pattern="wait_for_.*")

    assert run.state == "success"
    assert snapshot(database) == in_plain_sql(database)
    assert len(set(snapshot(database).values())) == 8
    assert snapshot(database, date(2013, 3, 19)) == {"kept": "x"}
    assert [row["task_key"] for row in workspace.executions()[executions:]] == NOTEBOOKS
    started = [(row["job_cluster_key"], row["num_workers"]) for row in workspace.clusters()[clusters:]]
    assert started == [("small", 2), ("large", 8)]


@pytest.mark.long
def test_a_cleared_run_sees_corrected_sales_even_if_none_are_left(workspace, database, drive):
    add_sales(database)
    run = drive(dag, DAY.day)
    run.mark("wait_for_customers", "success")
    run.mark("wait_for_history", "success")
    assert run.finish() == "success"

    for correction in ("DELETE FROM sales WHERE quantity = 2", "DELETE FROM sales"):
        before = snapshot(database)
        database.execute(correction)
        update_customers(database)
        run.clear()
        run.mark("wait_for_customers", "success")
        run.mark("wait_for_history", "success")

        assert run.finish() == "success", run.errors
        assert before != snapshot(database) == in_plain_sql(database)


@pytest.mark.long
def test_a_result_that_lost_its_files_leaves_the_snapshot_alone(workspace, database, drive):
    add_sales(database)
    run = drive(dag, DAY.day)
    run.mark("wait_for_customers", "success")
    run.mark("wait_for_history", "success")
    run.finish()
    for entry in workspace.get(f"/api/2.0/fs/directories{run.xcom('export_sales')}/segments")["contents"]:
        workspace.call("DELETE", f"/api/2.0/fs/files{entry['path']}")

    run.clear("load_segments")

    assert run.finish() == "failed"
    assert "holds 0 customers" in run.errors["load_segments"]
    assert snapshot(database) == in_plain_sql(database) != {}


def test_d1_a_snapshot_declares_that_it_reads_all_earlier_days_of_customers():
    link = dag.get_task("wait_for_history")
    assert (Link.of_task(link).upstream, Link.of_task(link).window) == ("customers", "all")
    assert "export_sales" in link.downstream_task_ids


def test_no_task_touches_a_paid_workspace_without_consent(workspace, database, drive, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", workspace.connection(standin_url=""))
    segments, jobs = drive(dag), drive(jobs_dag)
    tasks = [(segments, task_id) for task_id in ("deploy_notebooks", "export_sales", "measure.invoices")]
    tasks += [(jobs, "on_new_cluster"), (jobs, "create_job")]

    with workspace.failing(503, count=1):
        for run, task_id in tasks:
            assert run.attempt(task_id) == "failed"
            assert PAID_CLUSTERS in run.errors[task_id]
        assert workspace.faults()[0]["hits"] == 0


def test_each_way_to_run_a_job_computes_its_answer(workspace, register):
    assert register(jobs_dag).test(logical_date=MIDNIGHT).state == "success"

    runs = {
        name: workspace.executions(run_name=f"databricks_jobs.{name}")[-1]
        for name in ("on_new_cluster", "on_existing_cluster", "weekdays")
    }
    assert [row["result"] for row in runs.values()] == ["1229", "57", "57"]
    assert [row["cluster_id"] == "local-shared" for row in runs.values()] == [False, True, False]
