"""Cleaning removes what is old, and changes nothing about which days are done."""

from datetime import date

import pytest

from support.following import settle, times_run
from support.sales import assert_invariant, invariant_holds, sales_file
from support.waiting import wait_until

pytestmark = [pytest.mark.disruptive, pytest.mark.usefixtures("in_step")]

DAGS = ("sales", "customers")
CLEAN = ("python", "-m", "stackops.keeper.housekeeping")


def test_cleaned_days_stay_done_and_a_correction_to_one_reaches_customers(stack):
    files = {day: sales_file(day) for day in (date(2008, 6, 2), date(2008, 6, 3))}
    first, last = files
    stack.upload_all({f"sales_{day}.csv": content for day, content in files.items()})
    days = ("--upstream", "--from", first, "--to", last)
    stack.cli("backfill", "customers", *days)
    settle(stack, DAGS, first, last)
    stack.sql(
        f"UPDATE dag_run SET start_date = start_date - interval '100 days'"
        f" WHERE logical_date::date IN ('{first}', '{last}')",
        "airflow",
    )
    stack.sql(
        "UPDATE task_instance t SET start_date = r.start_date FROM dag_run r"
        " WHERE (t.dag_id, t.run_id) = (r.dag_id, r.run_id) AND r.start_date < now() - interval '99 days'",
        "airflow",
    )
    logs = "/opt/airflow/logs/dag_id=gone"
    stack.exec(
        "airflow-keeper",
        "sh",
        "-c",
        f"mkdir -p {logs} && cd {logs} && touch new.log && touch -d '40 days ago' old.log",
    )

    stack.exec("airflow-keeper", *CLEAN)

    assert stack.exec("airflow-keeper", "ls", logs).stdout == "new.log\n"
    assert times_run(stack, DAGS, first) == times_run(stack, DAGS, last) == {}
    assert stack.cli("backfill", "customers", *days).stdout.count("0 of 2 to run") == 2
    files[first] = sales_file(first, seed=1)
    stack.upload(f"sales_{first}.csv", files[first])
    wait_until(lambda: invariant_holds(stack, files), "the correction", interval=2)
    settle(stack, DAGS, first, last)
    assert_invariant(stack, files)
    assert times_run(stack, DAGS, last) == {}


@pytest.mark.long
def test_a_failed_clean_up_alerts(stack):
    failed = stack.exec("airflow-keeper", "env", "METADATA_RETENTION_DAYS=soon", *CLEAN, check=False)
    assert failed.returncode == 1
    wait_until(lambda: "The clean-up failed" in stack.service_log("alert-sink"), "the alert")
    stack.exec("airflow-keeper", *CLEAN)
    wait_until(lambda: "The clean-up failed" not in stack.cli("status", check=False).stdout, "its end", interval=2)
