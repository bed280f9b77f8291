"""`scripts/stack run` beside a running stack."""

import os
import pty
import signal
import subprocess
import sys
import time
from datetime import date

import pytest

from stackctl import docker
from support.running import DEBUGGED, read_until, write_dag
from support.sales import sales_file
from support.waiting import wait_until

pytestmark = pytest.mark.long
DAY = date(2009, 6, 17)


def command(stack, *arguments):
    return [sys.executable, stack.root / "scripts/stack", *map(str, arguments)]


def leftovers(stack):
    return docker.run("ps", "--all", "--quiet", f"--filter=name={stack.control.project}-run-").stdout.split()


@pytest.fixture
def dag(stack):
    """Writes the DAG `only_run`, which is paused."""
    yield lambda body: write_dag(stack.dags, body, name="only_run")
    (stack.dags / "only_run.py").unlink(missing_ok=True)


def test_sales_and_customers_fill_the_scratch_warehouse_and_nothing_else(stack):
    stack.upload(f"sales_{DAY}.csv", sales_file(DAY))
    began = time.monotonic()
    sales = stack.cli("run", "sales", "--date", DAY)
    print(f"It took {time.monotonic() - began:.1f} s at a load of {os.getloadavg()[0]:.1f}:\n{sales.stdout}")
    assert sales.stdout.endswith(f"sales {DAY} succeeded.\n")
    assert sales.stderr == ""
    assert f"stack run sales --date {DAY}" in stack.cli("run", "customers", "--date", DAY).stdout

    for table in ("sales", "customer_invoices"):
        rows = f"SELECT * FROM {table} WHERE sale_date = '{DAY}'"
        assert stack.sql(rows, "warehouse_test")
        assert stack.sql(rows) == []
    assert stack.sql(f"SELECT * FROM intake_ledger WHERE period = '{DAY}'") == []
    assert stack.sql(f"SELECT * FROM dag_run WHERE logical_date::date = '{DAY}'", "airflow") == []
    assert leftovers(stack) == []


def test_a_missing_file_and_a_mistyped_dag_are_named(stack):
    missing = stack.cli("run", "sales", "--date", "2009-06-18", check=False)
    assert missing.returncode == 1
    assert "has no file /sales/sales_2009-06-18.csv" in missing.stdout, missing.stdout + missing.stderr
    mistyped = stack.cli("run", "salse", check=False)
    assert mistyped.returncode == 1
    assert mistyped.stderr.endswith("There is no DAG 'salse'. Did you mean 'sales'?\n"), mistyped.stderr


def test_variables_are_read_at_the_top_and_the_stacks_secrets_stay_out_of_reach(stack, dag):
    stack.api.post("/variables", {"key": "only_run", "value": "from production"})
    dag(
        """
        word = Variable.get("only_run")

        @task(retries=0)
        def look():
            from airflow.sdk import conf
            assert not os.access("/vault/vault.json", os.R_OK)
            assert not conf.get("stackkit", "link_token", fallback="")
            stackkit.output_path("only_run.txt").write_text(word)
            return [word, Connection.get("warehouse").schema]

        look()
        """
    )
    try:
        printed = stack.cli("run", "only_run").stdout
    finally:
        stack.api.delete("/variables/only_run")
    assert "returned ['from production', 'warehouse_test']" in printed
    assert "Wrote /opt/airflow/data/twins/only_run.txt" in printed
    read = ["run", "--rm", "--no-deps", "-T", "airflow-cli", "/bin/cat", "/opt/airflow/data/twins/only_run.txt"]
    assert stack.compose(*read, stdin=subprocess.DEVNULL).stdout == "from production"


def test_the_debugger_on_a_terminal(stack, dag):
    dag(DEBUGGED)
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(command(stack, "run", "only_run", "--pdb"), **streams) as process:
        try:
            read_until(ours, "(Pdb)")
            os.write(ours, b"p number * 1000\n")
            read_until(ours, "21000", 60)
            os.write(ours, b"c\n")
            read_until(ours, "This is where it was raised", 60)
            os.write(ours, b"q\n")
            read_until(ours, "ended in the debugger", 60)
            assert process.wait(60) == 1
        finally:
            process.terminate()


def test_verify_waits_for_a_run_and_ctrl_c_ends_that(stack, dag):
    dag('task(task_id="slow")(lambda: [print("working"), time.sleep(600)])()')
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command(stack, "run", "only_run"), **output, start_new_session=True) as run:
        try:
            read_until(run.stdout.fileno(), "working")
            verify = subprocess.Popen(command(stack, "verify", "hello_file"), **output)
            read_until(verify.stdout.fileno(), "Waiting for the `stack run`", 60)
        finally:
            os.killpg(run.pid, signal.SIGINT)
        assert b"The run was interrupted." in run.communicate(timeout=60)[0]
    assert run.returncode == 130
    printed = verify.communicate(timeout=300)[0]
    assert verify.returncode == 0, printed
    wait_until(lambda: not leftovers(stack), "the container to be removed")
