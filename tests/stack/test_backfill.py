"""`stack backfill`, on each case in which `airflow backfill create` returns early, hangs or surprises."""

import json
import signal
import subprocess
import sys
from datetime import date

import pytest

from support.following import settle, tell, times_run
from support.waiting import wait_until


def backfill(stack, dag_id, first, last, *options, check=True):
    return stack.cli("backfill", dag_id, "--from", first, "--to", last, *options, check=check)


def start(stack, dag_id, first, last):
    command = [
        sys.executable,
        stack.root / "scripts/stack",
        "backfill",
        dag_id,
        "--from",
        first,
        "--to",
        last,
    ]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        # A test run in the background hands down an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )


def read_until(process, text):
    seen = ""
    while text not in seen:
        seen += (line := process.stdout.readline())
        assert line, f"The command ended without saying {text!r}:\n{seen}"


def test_it_waits_reports_failures_and_then_runs_only_what_is_left(stack):
    days = ("2003-01-01", "2003-01-05")
    stack.wait_for_dag("top")
    tell(stack, "top", "2003-01-02", "failed")
    first = backfill(stack, "top", *days, check=False)
    assert first.returncode == 1
    assert "FAILED top 2003-01-02, task work\n    ValueError: told to fail" in first.stdout
    assert "top: 4 success, 1 failed" in first.stdout

    most_at_once = """
        SELECT max(n) FROM (SELECT count(*) AS n FROM dag_run a JOIN dag_run b USING (backfill_id)
        WHERE a.logical_date::date BETWEEN '2003-01-01' AND '2003-01-05'
          AND b.start_date <= a.start_date AND a.start_date < b.end_date GROUP BY a.id) AS overlaps_"""
    assert stack.sql(most_at_once, "airflow") == [{"max": "2"}]

    tell(stack, "top", "2003-01-02", "success")
    assert backfill(stack, "top", *days, "--dry-run").stdout == "top: 1 of 5 to run: 2003-01-02\n"
    result = json.loads(backfill(stack, "top", *days, "--json").stdout)
    assert result["ok"]
    assert list(result["dags"][0]["periods"].values()) == ["success"] * 5
    assert [times_run(stack, ["top"], day)["top"][1] for day in ("2003-01-01", "2003-01-02")] == [1, 2]


def test_linked_dags_come_along_in_order_and_run_once(stack):
    day, dags = "2003-02-01", ("top", "middle", "lower", "bottom")
    plan = json.loads(backfill(stack, "bottom", day, day, "--upstream", "--dry-run", "--json").stdout)
    assert tuple(dag["dag_id"] for dag in plan["dags"]) == dags
    assert times_run(stack, dags, day) == {}
    backfill(stack, "bottom", day, day, "--upstream")
    backfill(stack, "top", day, day, "--downstream", "--rerun")
    assert times_run(stack, dags, day) == dict.fromkeys(dags, ("success", 2))
    settle(stack, dags, day)
    assert times_run(stack, dags, day) == dict.fromkeys(dags, ("success", 2))


def test_a_day_of_an_hourly_dag_is_all_its_hours(stack):
    plan = json.loads(
        backfill(stack, "all_hours", "2003-03-01", "2003-03-01", "--upstream", "--dry-run", "--json").stdout
    )
    assert [(dag["dag_id"], len(dag["to_run"])) for dag in plan["dags"]] == [
        ("plain_hours", 24),
        ("all_hours", 1),
    ]


def test_ctrl_c_detaches_and_the_same_command_attaches_again(stack):
    days = ("2003-04-01", "2003-04-02")
    with start(stack, "reader", *days) as first:
        read_until(first, "source 2003-04-01 has no run. Backfill that too, or use --upstream.")
        first.send_signal(signal.SIGINT)
        read_until(first, "Detached")
    other = backfill(stack, "reader", "2003-04-01", "2003-04-03", check=False)
    assert other.returncode == 1
    assert other.stderr.startswith("Another backfill of reader is running (2003-04-01 to 2003-04-02)")
    with start(stack, "reader", *days) as second:
        read_until(second, "Attached")
        backfill(stack, "source", *days)
        read_until(second, "reader: 2 success")
    assert second.returncode == 0


def test_it_can_be_cancelled_and_its_runs_can_be_cleared_afterwards(stack):
    days = ("2003-05-01", "2003-05-30")
    with start(stack, "top", *days) as running:
        wait_until(lambda: stack.periods("top", days[1])[0]["state"] == "queued", "the backfill")
        assert "Cancelled the backfill of top" in backfill(stack, "top", *days, "--cancel").stdout
        read_until(running, "was cancelled")
    assert running.returncode == 1
    run_id = stack.wait_for_day("top", days[1], "failed")
    stack.clear("top", run_id)
    assert stack.finish("top", run_id) == "success"


@pytest.mark.parametrize(
    ("dag_id", "first", "last", "sentence"),
    [
        ("never_on", "2003-06-01", "2003-06-01", "never_on is paused"),
        ("raeder", "2003-06-01", "2003-06-01", "There is no DAG 'raeder'. Did you mean 'reader'?"),
        ("reader", "2003-06-02", "2003-06-01", "The first day, 2003-06-02, is after the last"),
        ("reader", "2003-06-01", f"{date.today().year + 2}-01-01", "is in the future"),
        ("all_days", "2003-06-03", "2003-06-04", "has no run from 2003-06-03 to 2003-06-04"),
        ("smoke", "2003-06-01", "2003-06-01", "smoke has no schedule"),
    ],
)
def test_what_cannot_be_done_gets_one_sentence(stack, dag_id, first, last, sentence):
    refused = backfill(stack, dag_id, first, last, check=False)
    assert refused.returncode == 1
    assert sentence in refused.stderr
    assert refused.stderr.count("\n") == 1
    assert not stack.sql(
        "SELECT id FROM backfill WHERE from_date::date BETWEEN '2003-06-01' AND '2003-06-04'", "airflow"
    )
