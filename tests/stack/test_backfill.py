"""`stack backfill`, on each case in which `airflow backfill create` returns early, hangs or surprises."""

import json
import signal
import subprocess
import sys
from datetime import date

import pytest

from support.following import settle, tell, times_run
from support.waiting import wait_until

ONCE, TWICE = ("success", 1), ("success", 2)


def backfill(stack, dag_id, first, last, *options, check=True):
    return stack.cli("backfill", dag_id, "--from", first, "--to", last, *options, check=check, timeout=300)


def start(stack, dag_id, first, last, *options):
    return subprocess.Popen(
        [sys.executable, stack.root / "scripts/stack", "backfill", dag_id, "--from", first, "--to", last, *options],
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
        SELECT max(n) FROM (SELECT count(*) AS n FROM dag_run a JOIN dag_run b USING (dag_id)
        WHERE dag_id = 'top' AND a.logical_date::date BETWEEN '2003-01-01' AND '2003-01-05'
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
    backfill(stack, "top", day, day, "--rerun")  # It returns only once downstream has followed.
    assert times_run(stack, dags, day) == dict.fromkeys(dags, ("success", 3))


def test_a_day_of_an_hourly_dag_is_all_its_hours(stack):
    plan = json.loads(
        backfill(stack, "all_hours", "2003-03-01", "2003-03-01", "--upstream", "--dry-run", "--json").stdout
    )
    assert [(dag["dag_id"], len(dag["to_run"])) for dag in plan["dags"]] == [
        ("plain_hours", 24),
        ("all_hours", 1),
    ]


def test_ctrl_c_detaches_the_plan_goes_on_and_the_same_command_attaches_again(stack):
    days = ("2003-04-01", "2003-04-09")
    with start(stack, "top", *days) as first:
        read_until(first, "9 of 9 to run")
        first.send_signal(signal.SIGINT)
        read_until(first, "Detached")
    with start(stack, "top", *days) as second:
        read_until(second, "Attached")
        second.kill()
    stack.wait_for_day("top", days[1])
    settle(stack, ["top"], *days)
    assert [times_run(stack, ["top"], f"2003-04-0{day}") for day in range(1, 10)] == [{"top": ONCE}] * 9


def test_a_day_whose_upstream_has_no_run_is_named_and_goes_on_once_that_has_run(stack):
    day = "2003-04-20"
    stack.wait_for_dag("reader")
    blocked = backfill(stack, "reader", day, day, check=False)
    assert blocked.returncode == 1
    assert f"BLOCKED by source {day} (missing)" in blocked.stdout
    assert "Backfill that too, or use --upstream." in blocked.stdout
    backfill(stack, "source", day, day)
    stack.wait_for_day("reader", day)


def test_it_can_be_cancelled_and_leaves_no_day_failed(stack):
    days = ("2003-05-01", "2003-05-30")
    with start(stack, "top", *days) as running:
        wait_until(lambda: stack.periods("top", days[0])[0]["run_id"], "the first run")
        assert "Cancelled the backfill of top" in backfill(stack, "top", *days, "--cancel").stdout
        read_until(running, "was cancelled")
    assert running.returncode == 1
    settle(stack, ["top"], *days)
    assert {each["state"] for each in stack.periods("top", *days)} == {"success", "missing"}


def test_w1_two_backfills_and_the_keeper_do_not_race(stack):
    days, dags = ("2003-07-01", "2003-07-02"), ("source", "reader")
    backfill(stack, "reader", *days, "--upstream")
    with start(stack, "source", *days, "--rerun") as upstream:
        read_until(upstream, "2 of 2 to run")
        backfill(stack, "reader", *days, "--rerun")
        read_until(upstream, "source: 2 success")
    assert upstream.returncode == 0
    settle(stack, dags, *days)
    for day in days:
        # The reader runs a third time only if it had begun to follow before it was asked for.
        assert times_run(stack, dags, day) in ({"source": TWICE, "reader": ("success", n)} for n in (2, 3))


def test_w2_a_failed_day_does_not_lose_the_only_slot_to_the_next(stack):
    days, middle = ("2003-08-01", "2003-08-03"), "2003-08-02"
    stack.wait_for_dag("in_order")
    tell(stack, "in_order", middle, "failed")
    blocked = backfill(stack, "in_order", *days, check=False)
    assert blocked.returncode == 1
    assert f"BLOCKED by in_order {middle} (failed)" in blocked.stdout

    tell(stack, "in_order", middle, "success")
    stack.clear("in_order", stack.periods("in_order", middle)[0]["run_id"])
    stack.wait_for_day("in_order", days[1])
    assert [times_run(stack, ["in_order"], day)["in_order"] for day in (middle, days[1])] == [TWICE, ONCE]


def test_w3_the_day_on_which_the_clocks_skip_its_time_runs_once(stack):
    stack.wait_for_dag("half_past_two")
    assert "half_past_two: 3 success" in backfill(stack, "half_past_two", "2026-03-07", "2026-03-09").stdout
    days = """SELECT (logical_date AT TIME ZONE 'America/Chicago')::date AS day, clear_number FROM dag_run
              WHERE dag_id = 'half_past_two' AND run_type <> 'scheduled' ORDER BY 1"""
    assert stack.sql(days, "airflow") == [{"day": f"2026-03-0{day}", "clear_number": "0"} for day in (7, 8, 9)]


def test_w6_a_pool_that_does_not_exist_is_named(stack):
    day = "2003-09-01"
    stack.wait_for_dag("no_pool")
    blocked = backfill(stack, "no_pool", day, day, check=False)
    assert blocked.returncode == 1
    assert "the pool 'not_made_yet' does not exist" in blocked.stdout
    stack.api.post("/pools", {"name": "not_made_yet", "slots": 1})
    try:
        stack.wait_for_day("no_pool", day)
    finally:
        stack.api.delete("/pools/not_made_yet")


def test_w7_a_paused_dag_downstream_is_named_and_not_waited_for(stack):
    day = "2003-10-01"
    stack.wait_for_dag("switched_off")
    done = backfill(stack, "switched_on", day, day, "--downstream")
    assert "switched_on: 1 success" in done.stdout
    assert "switched_off is paused, so it is not waited for." in done.stdout


def test_d12_a_rerun_has_the_conf_that_it_is_given_and_never_an_old_one(stack):
    day = "2003-11-01"
    run_id = stack.trigger("plain_days", day, {"one_off": True})
    stack.finish("plain_days", run_id)
    for options, conf in ((), {}), (("--conf", '{"mode": "full"}'), {"mode": "full"}):
        backfill(stack, "plain_days", day, day, "--rerun", *options)
        assert stack.run("plain_days", stack.periods("plain_days", day)[0]["run_id"])["conf"] == conf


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
    assert times_run(stack, [dag_id], "2003-06-01") == {}
