"""wait_for, on each case in which a stock ExternalTaskSensor hangs or gives the wrong answer."""

from datetime import UTC, datetime, timedelta

import pytest

from support.waiting import wait_until

LINKS = ("whole", "mapped", "group", "several")
CASES = {
    "2001-01-01": ({}, "success"),
    "2001-01-02": ({"second": "failed"}, "failed"),
    "2001-01-03": ({"first": "skipped"}, "success"),
    "2001-01-04": ({"first": "skipped", "second": "skipped"}, "skipped"),
}


def test_a_waiting_link_holds_no_slot_and_ends_as_its_parts_did(stack):
    waiters = {day: stack.trigger("parts_waiter", day) for day in CASES}
    for run_id in waiters.values():
        wait_until(lambda: set(stack.task_states("parts_waiter", run_id).values()) == {"deferred"}, "deferral")
    for day, (conf, _) in CASES.items():
        stack.trigger("parts", day, conf)
    for day, (_, expected) in CASES.items():
        stack.finish("parts_waiter", waiters[day])
        assert stack.task_states("parts_waiter", waiters[day]) == dict.fromkeys(LINKS, expected), day
    failed = waiters["2001-01-02"]
    assert "Waiting: parts 2001-01-02 has no run." in stack.log("parts_waiter", failed, "whole")
    assert "mapped in parts 2001-01-02 failed" in stack.log("parts_waiter", failed, "mapped")
    assert stack.task("parts_waiter", failed, "mapped")["try_number"] == 1


def test_a_mistyped_name_fails_at_once_and_names_the_nearest(stack):
    run_id = stack.trigger("typos", "2001-01-01")
    assert stack.finish("typos", run_id) == "failed"
    for task_id, meant in {"dag": "parts", "task": "mapped", "group": "group"}.items():
        assert f"Did you mean '{meant}'?" in stack.log("typos", run_id, task_id)
        assert stack.task("typos", run_id, task_id)["try_number"] == 1


def test_manual_runs_meet_by_day_and_pass_without_deferring(stack):
    stack.finish("plain_days", stack.trigger("plain_days", "2001-02-01T09:30:00Z"))
    waiters = {"at_six": "2001-02-01T09:31:00Z", "day_after": "2001-02-02"}
    for dag_id, run_id in [(name, stack.trigger(name, day)) for name, day in waiters.items()]:
        assert stack.finish(dag_id, run_id) == "success"
        log = stack.log(dag_id, run_id, "wait_for_plain_days")
        assert "plain_days 2001-02-01 succeeded" in log
        assert "Waiting" not in log


def test_runs_without_a_date_are_for_the_last_complete_day(stack):
    stack.trigger("plain_days")
    run_id = stack.trigger("at_six")
    assert stack.finish("at_six", run_id) == "success"
    began = datetime.fromisoformat(stack.run("at_six", run_id)["run_after"]).astimezone(UTC)
    assert f"plain_days {began.date() - timedelta(days=1)} succeeded" in stack.log(
        "at_six", run_id, "wait_for_plain_days"
    )


@pytest.mark.parametrize(
    ("dag_id", "upstream", "last", "others"),
    [("all_hours", "plain_hours", "2001-03-05", 23), ("all_days", "plain_days", "2001-03-11", 6)],
)
def test_a_coarser_dag_waits_for_every_run_in_its_period(stack, dag_id, upstream, last, others):
    run_id = stack.trigger(dag_id, "2001-03-05")
    stack.wait_for_task(dag_id, run_id, f"wait_for_{upstream}", "deferred")
    stack.cli("backfill", upstream, "--from", "2001-03-05", "--to", last)
    assert stack.finish(dag_id, run_id) == "success"
    assert f"succeeded (and {others} more)" in stack.log(dag_id, run_id, f"wait_for_{upstream}")


def test_a_retry_keeps_the_deadline_and_a_clear_starts_a_new_one(stack):
    run_id = stack.trigger("impatient", "2001-01-01")
    assert stack.finish("impatient", run_id) == "failed"
    log = stack.log("impatient", run_id, "wait")
    assert stack.task("impatient", run_id, "wait")["try_number"] == 2
    assert "Gave up after 0:00:04. Waiting: never_on 2001-01-01 has no run. never_on is paused." in log
    assert "DEFERRED" not in log

    stack.clear("impatient", run_id)
    assert stack.finish("impatient", run_id) == "failed"
    assert "DEFERRED" in stack.log("impatient", run_id, "wait")


def test_links_are_drawn_in_airflows_dependency_view(stack):
    stack.wait_for_dag("reader")
    edges = stack.api.get("/ui/dependencies", prefix="", node_id="dag:reader")["edges"]
    between = {edge["target_id"] for edge in edges if edge["source_id"] == "dag:source"}
    assert between & {edge["source_id"] for edge in edges if edge["target_id"] == "dag:reader"}
