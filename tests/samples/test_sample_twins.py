"""The shipped twins, run against real Postgres, OpenSSH and the Databricks stand-in."""

import gzip
import os
import runpy
import shutil
from pathlib import Path

import psycopg
import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization

import stackkit
from samples.customers import totals
from stackkit.intake import load
from stackkit.twins.marks import is_twin
from support.sales import sales_file
from support.twins import DAY

LINKS = "wait_for_(sales|customers|history)"  # They ask the API server; test_twins_on_stack.py covers them.


@pytest.fixture
def twin(monkeypatch):
    """The twin that a sample's file creates."""

    def of(module):
        made, create = [], stackkit.create_test_dag
        with monkeypatch.context() as patch:
            patch.setattr(stackkit, "create_test_dag", lambda *a, **k: made.append(create(*a, **k)), False)
            runpy.run_module(f"samples.{module}_twin_dag")
        return made[0]

    return of


@pytest.fixture
def scratch(warehouse, new_database, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE_TEST", dsn := new_database())
    yield dsn
    for table in ("sales", "intake_ledger", "customers", "customer_segments"):
        assert count(warehouse, table) == 0, f"A twin wrote to production's {table}"


def count(dsn, table):
    with psycopg.connect(dsn) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def add_sales(dsn):
    """Three days, of which the twin's is the second."""
    with psycopg.connect(dsn) as connection:
        connection.execute(
            "INSERT INTO sales (sale_date, invoice_no, stock_code, quantity, invoiced_at, unit_price,"
            " customer_id, country)"
            " SELECT %(day)s::date + n %% 3 - 1, n, 'A', n, %(day)s, 1.5, n %% 7, 'France'"
            " FROM generate_series(1, 30) n",
            {"day": DAY.date()},
        )


def failed(tasks):
    return {name for name, state in tasks.items() if state == "failed"}


def test_hello_file_does_not_pass_on_an_earlier_runs_file(run_twin, twin):
    data = Path(os.environ["STACK_DATA_DIR"])
    hello = twin("hello_file.hello_file")

    assert run_twin(hello)[0] == "success"
    assert (data / "twins/hello/2014-03-05.txt").exists()
    assert not (data / "hello").exists()

    hello.get_task("create_file").python_callable = lambda: None
    assert failed(run_twin(hello)[1]) == {"twin_checks.file_exists", "twin_verdict"}


def test_sales_passes_and_notices_a_load_that_rounds(run_twin, twin, sftp_server, scratch, monkeypatch):
    sftp_server.put("sales_2014-03-05.csv.gz", gzip.compress(sales_file(DAY.date())), age=3600)

    state, tasks = run_twin(twin("twins.sales"))
    assert state == "success", tasks
    assert count(scratch, "sales") == 30

    copy_file = load.copy_file

    def rounding(cursor, *arguments, **options):
        copy_file(cursor, *arguments, **options)
        cursor.execute("UPDATE sales SET unit_price = round(unit_price, 1)")

    monkeypatch.setattr(load, "copy_file", rounding)
    assert failed(run_twin(twin("twins.sales"))[1]) == {"twin_checks.rows_match_file", "twin_verdict"}


def test_customers_notices_a_bug_and_passes_again_once_it_is_gone(run_twin, twin, scratch, monkeypatch, tmp_path):
    add_sales(scratch)
    broken = shutil.copytree(totals.SQL, tmp_path / "sql")
    text = (broken / "add_day.sql").read_text()
    (broken / "add_day.sql").write_text(text.replace("quantity * unit_price", "unit_price"))

    with monkeypatch.context() as patch:
        patch.setattr(totals, "SQL", broken)
        _, tasks = run_twin(twin("twins.customers"), mark_success_pattern=LINKS)
    assert failed(tasks) == {"twin_checks.equals_aggregate", "twin_verdict"}

    assert run_twin(twin("twins.customers"), mark_success_pattern=LINKS)[0] == "success"
    assert count(scratch, "customers") == 7


@pytest.mark.long
def test_customer_segments_runs_its_own_jobs_on_the_test_volume(run_twin, twin, scratch, workspace):
    add_sales(scratch)
    assert run_twin(twin("twins.customers"), mark_success_pattern=LINKS)[0] == "success"

    state, tasks = run_twin(twin("twins.customer_segments"), mark_success_pattern=LINKS)

    assert state == "success", tasks
    assert count(scratch, "customer_segments") == 7
    executions = workspace.executions(run_name="customer_segments_test.measure")
    assert len(executions) == 2
    assert all("/airflow_test/customer_segments_test/" in each["parameters"]["folder"] for each in executions)


def test_every_sample_can_have_a_twin():
    dags = Path(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])
    samples = [dag for dag in DagBag(dags / "samples").dags.values() if not is_twin(dag)]
    assert samples

    for dag in samples:
        made = stackkit.create_test_dag(dag, {"check": lambda: True}, prepare={"seed": lambda: None})
        made.validate()
        made.check_cycle()
        made.resolve_template_files()  # Where a Databricks workflow group checks its edges.
        assert DagSerialization.from_dict(DagSerialization.to_dict(made)).dag_id == f"{dag.dag_id}_test"
