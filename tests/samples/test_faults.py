"""Each fault strikes a running backfill. With `-rP` the recovery times are printed."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from functools import partial

import pytest

from stackctl.errors import Problem
from support import faults
from support.alerts import received
from support.sales import assert_invariant, invariant_holds, sales_file
from support.waiting import wait_until

pytestmark = [pytest.mark.faults, pytest.mark.disruptive, pytest.mark.usefixtures("in_step")]

CRASHED = [
    "airflow-worker",
    "airflow-scheduler",
    "airflow-triggerer",
    "airflow-dag-processor",
    "airflow-apiserver",
    "airflow-keeper",
    "postgres",
    "redis",
    "sftp",
]
FAULTS = {
    **{f"kill-{service}": partial(faults.crash, service=service) for service in CRASHED},
    "redis-emptied": faults.empty_redis,
    "redis-away-three-times": faults.redis_comes_and_goes,
    "worker-cut-off": faults.cut_off_worker,
    "apiserver-away": partial(faults.take_away, service="airflow-apiserver", seconds=180),
    "down-and-up": faults.down_and_up,
    "power-loss": faults.power_loss,
}
ON_EVERY_COMMIT = ("kill-airflow-worker", "redis-emptied")


def ask(stack, query):
    try:
        return stack.sql(query, "airflow")
    except Problem:  # Postgres is the one that crashed.
        return []


def strike_during_backfill(stack, fault, dag_id, first, days, busy):
    files = {day: sales_file(day) for day in (first + timedelta(days=number) for number in range(days))}
    stack.upload_all({f"sales_{day}.csv": content for day, content in files.items()})
    stack.wait_for_dag(dag_id)
    command = [
        sys.executable,
        stack.root / "scripts/stack",
        "backfill",
        dag_id,
        "--upstream",
        "--from",
        str(first),
        "--to",
        str(max(files)),
    ]
    tasks = f"""SELECT t.end_date, t.id FROM task_instance t JOIN dag_run USING (dag_id, run_id)
                WHERE logical_date::date BETWEEN '{first}' AND '{max(files)}'"""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as backfill:
        try:
            wait_until(lambda: ask(stack, f"{tasks} AND {busy}"), "work to be under way", interval=0.1)
            fault(stack)
            back = datetime.now(UTC)
            resumed = f"{tasks} AND t.state = 'success' AND t.start_date > '{back}' ORDER BY 1 LIMIT 1"
            ended = wait_until(lambda: ask(stack, resumed), "work to resume", timeout=240, interval=2)
            output, _ = backfill.communicate(timeout=600)
        finally:
            backfill.kill()
    assert backfill.returncode == 0, output
    first_task, whole = datetime.fromisoformat(ended[0]["end_date"]) - back, datetime.now(UTC) - back
    print(f"After the service's return: a task done in {first_task.seconds} s, the backfill in {whole.seconds} s")
    assert_invariant(stack, files)
    stack.wait_until_healthy()


@pytest.mark.parametrize(
    "name",
    [name if name in ON_EVERY_COMMIT else pytest.param(name, marks=pytest.mark.long) for name in FAULTS],
)
def test_the_backfill_finishes_and_the_invariant_holds(stack, name):
    if name.startswith("kill-") or name == "power-loss":  # A later skip would leave a backfill running.
        faults.killable_pid(stack, "postgres")
    first = date(2007, 3, 1) + timedelta(days=20 * list(FAULTS).index(name))
    strike_during_backfill(
        stack, FAULTS[name], "customers", first, 8, "task_id = 'load' AND t.state IN ('queued', 'running')"
    )


@pytest.mark.long
def test_a2_a_hung_keeper_is_restarted_says_so_and_follows_what_it_missed(stack):
    day = date(2008, 2, 5)
    files = {day: sales_file(day)}
    stack.upload(f"sales_{day}.csv", files[day])
    stack.cli("backfill", "customers", "--upstream", "--from", day, "--to", day)
    stack.wait_until_healthy()
    earlier, files[day] = len(received(stack)), sales_file(day, seed=1)

    faults.hang(stack, "airflow-keeper", meanwhile=lambda: stack.upload(f"sales_{day}.csv", files[day]))

    wait_until(lambda: invariant_holds(stack, files), "the correction", timeout=240, interval=2)
    told = "The service airflow-keeper hung, and was restarted"
    wait_until(lambda: told in [alert["subject"] for alert in received(stack)[earlier:]], "the alert", interval=2)
    stack.wait_until_healthy()


@pytest.mark.long
def test_an_outage_of_postgres_is_one_alert_and_restarts_no_healthy_process(stack):
    stack.wait_until_healthy()
    earlier = len(received(stack))
    faults.take_away(stack, "postgres", 330)  # Longer than it takes to be given up as hung.
    stack.wait_until_healthy()
    assert not stack.exec("airflow-keeper", "find", "/run/health", "-name", "*.restarted").stdout
    subjects = [alert["subject"] for alert in received(stack)[earlier:] if alert["channel"] == "webhook"]
    assert [each for each in subjects if each.startswith(("The service", "The metadata"))] == [
        "The metadata database does not answer"
    ]


@pytest.mark.long
def test_a_crash_of_the_databricks_standin(stack, windows_on):
    faults.killable_pid(stack, "databricks")
    crash = partial(faults.crash, service="databricks")
    strike_during_backfill(
        stack,
        crash,
        "customer_segments",
        date(2008, 1, 1),
        2,
        "dag_id = 'customer_segments' AND t.state = 'deferred' AND task_id LIKE '%.%'",
    )
    assert (
        len(
            stack.sql(
                "SELECT DISTINCT segment_date FROM customer_segments WHERE segment_date IN ('2008-01-01', '2008-01-02')"
            )
        )
        == 2
    )
