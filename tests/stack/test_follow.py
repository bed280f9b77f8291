"""When a day runs again, the days that read it run again: once, and nothing else does."""

import pytest

from stackctl.runs import run_path
from support.following import not_right, settle, tell, times_run
from support.waiting import wait_until

DIAMOND = ("top", "middle", "lower", "bottom")
PAIR = ("source", "reader")
ONCE, TWICE = ("success", 1), ("success", 2)


def run_all(stack, dags, day):
    run_ids = {dag_id: stack.trigger(dag_id, day) for dag_id in dags}
    settle(stack, dags, day)
    return run_ids


def test_every_dag_downstream_runs_again_once_and_only_that_day(stack):
    run_ids = run_all(stack, DIAMOND, "2002-01-01")
    run_all(stack, DIAMOND[:2], "2002-01-02")
    stack.clear("top", run_ids["top"])
    settle(stack, DIAMOND, "2002-01-01", "2002-01-02")
    assert times_run(stack, DIAMOND, "2002-01-01") == dict.fromkeys(DIAMOND, TWICE)
    assert times_run(stack, DIAMOND, "2002-01-02") == dict.fromkeys(DIAMOND[:2], ONCE)


def test_a_backfill_is_followed_but_not_by_links_that_opt_out_or_never_ran(stack):
    day, dags = "2002-02-01", (*PAIR, "opted_out", "held")
    run_all(stack, dags[:3], day)
    stack.cli("backfill", "source", "--from", day, "--to", day, "--rerun")
    settle(stack, dags, day)
    assert times_run(stack, dags, day) == {"source": TWICE, "reader": TWICE, "opted_out": ONCE}

    listed = stack.cli("stale", "opted_out", check=False)
    assert listed.returncode == 1
    assert f"opted_out {day} stale: " in listed.stdout
    stack.cli("backfill", "opted_out", "--stale", "--from", day, "--to", day)
    assert times_run(stack, ["opted_out"], day) == {"opted_out": TWICE}
    assert not_right(stack, dags, day) == []


def test_failed_and_skipped_days_recover_after_a_clear_with_airflows_cli(stack):
    outcomes = {"2002-03-01": "failed", "2002-03-02": "skipped"}
    for day, outcome in outcomes.items():
        tell(stack, "source", day, outcome)
        for dag_id in PAIR:
            stack.trigger(dag_id, day)
    settle(stack, PAIR, *outcomes)
    assert [each["state"] for each in stack.periods("reader", *outcomes)] == ["failed", "skipped"]
    for day in outcomes:
        tell(stack, "source", day, "success")
    stack.exec(
        "airflow-scheduler",
        "airflow",
        "tasks",
        "clear",
        "source",
        "--yes",
        "-s",
        "2002-03-01",
        "-e",
        "2002-03-02",
    )
    settle(stack, PAIR, *outcomes)
    assert [each["state"] for each in stack.periods("reader", *outcomes)] == ["success", "success"]


def test_a_run_that_was_under_way_runs_again_once_it_has_ended(stack):
    day = "2002-04-01"
    upstream, held = stack.trigger("source", day), stack.trigger("held", day)
    stack.wait_for_task("held", held, "gate", "running")
    stack.clear("source", upstream)
    settle(stack, ["source"], day)
    stack.api.post("/variables", {"key": "gate", "value": "open"})
    settle(stack, ["held"], day)
    assert times_run(stack, ["held"], day) == {"held": TWICE}


def test_cleaned_runs_still_count_and_still_follow(stack):
    day = "2002-05-01"
    for dag_id, run_id in run_all(stack, PAIR, day).items():
        stack.api.delete(f"/dags/{dag_id}/dagRuns/{run_id}")
    assert "0 of 1 to run" in stack.cli("backfill", "source", "--from", day, "--to", day).stdout
    assert stack.finish("opted_out", stack.trigger("opted_out", day)) == "success"
    assert times_run(stack, PAIR, day) == {}

    stack.trigger("source", day)
    settle(stack, PAIR, day)
    assert times_run(stack, PAIR, day) == dict.fromkeys(PAIR, ONCE)


def test_a_paused_dag_catches_up_on_changes_made_while_the_keeper_was_down(stack):
    day = "2002-06-01"
    run_ids = run_all(stack, PAIR, day)
    stack.pause("reader")
    stack.compose("kill", "airflow-keeper")
    try:
        stack.clear("source", run_ids["source"])
        stack.finish("source", run_ids["source"])
    finally:
        stack.restart("airflow-keeper")
    assert [(each["dag_id"], each["state"]) for each in not_right(stack, PAIR, day)] == [("reader", "stale")]
    stack.pause("reader", False)
    settle(stack, PAIR, day)
    assert times_run(stack, PAIR, day) == dict.fromkeys(PAIR, TWICE)


def test_d6_a_deleted_rerun_is_made_again_and_a_marked_run_is_still_followed(stack):
    day = "2002-06-10"
    run_ids = run_all(stack, PAIR, day)
    reader = run_path("reader", run_ids["reader"])
    stack.pause("reader")  # So that its run stays queued.
    try:
        stack.clear("reader", run_ids["reader"])
        stack.api.patch(reader, {"state": "success"})
    finally:
        stack.pause("reader", False)
    assert [(each["dag_id"], each["state"]) for each in not_right(stack, PAIR, day)] == [("reader", "marked")]
    stack.clear("source", run_ids["source"])
    settle(stack, PAIR, day)
    assert not_right(stack, PAIR, day) == []

    stack.pause("reader")
    try:
        stack.clear("source", run_ids["source"])
        stack.finish("source", run_ids["source"])
        stack.clear("reader", run_ids["reader"])
        stack.api.delete(reader)
    finally:
        stack.pause("reader", False)
    settle(stack, PAIR, day)
    assert times_run(stack, ["reader"], day) == {"reader": ONCE}
    assert not_right(stack, PAIR, day) == []


def test_d11_a_run_for_a_period_that_is_not_over_is_not_done(stack):
    today = stack.sql("SELECT current_date AS day")[0]["day"]
    run_id = stack.trigger("switched_on", today)
    assert stack.finish("switched_on", run_id) == "success"
    [period] = not_right(stack, ["switched_on"], today)
    assert (period["run_id"], period["state"]) == (run_id, "incomplete")


def test_dags_that_wait_for_each_other_do_not_loop(stack):
    day, dags = "2002-07-01", ("ping", "pong")
    stack.clear("ping", run_all(stack, dags, day)["ping"])
    settle(stack, dags, day)
    assert times_run(stack, dags, day) == {"ping": TWICE, "pong": ONCE}


@pytest.mark.long
def test_earlier_days_still_follow_after_the_time_of_day_has_changed(stack):
    day, dags, file = "2002-08-01", ("early", "late"), stack.dags / "moved.py"
    file.write_text(
        "import stackkit\nfrom airflow.sdk import DAG, task\n"
        "with DAG('early', **stackkit.daily('00:00', first_day='2999-01-01')):\n    task(lambda: 1, task_id='work')()\n"
        "with DAG('late', **stackkit.daily('00:00', first_day='2999-01-01')):\n    stackkit.wait_for('early')\n"
    )
    run_ids = run_all(stack, dags, day)
    file.write_text(file.read_text().replace("00:00", "06:00"))
    wait_until(lambda: "T06" in stack.periods("late", day)[0]["start"], "the new schedule")
    stack.clear("early", run_ids["early"])
    wait_until(lambda: times_run(stack, dags, day) == dict.fromkeys(dags, TWICE), "the follow", timeout=180)


@pytest.mark.long
def test_days_that_the_scheduler_stepped_over_get_a_run(stack):
    source = """
from datetime import date, timedelta
from airflow.sdk import DAG
from airflow.providers.standard.operators.empty import EmptyOperator
import stackkit
with DAG("stepped_over", **stackkit.daily(first_day="FIRST")) as dag:
    EmptyOperator(task_id="work")
"""
    days = stack.sql("SELECT current_date - 3 AS first, current_date - 1 AS last")[0]
    (stack.dags / "stepped_over.py").write_text(source.replace("FIRST", days["first"]))
    stack.wait_for_dag("stepped_over")
    yesterday = f"{days['last']}T00:00:00Z"
    stack.api.post("/backfills", {"dag_id": "stepped_over", "from_date": yesterday, "to_date": yesterday})
    stack.api.put(f"/parseDagFile/{stack.api.get('/dags/stepped_over')['file_token']}")
    wait_until(lambda: stack.api.get("/dags/stepped_over")["next_dagrun_logical_date"] > yesterday, "the step")
    stack.pause("stepped_over", False)
    wait_until(
        lambda: {each["state"] for each in stack.periods("stepped_over", *days.values())} == {"success"},
        "all days",
    )
