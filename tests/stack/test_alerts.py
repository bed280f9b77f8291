"""A real SMTP server and a real webhook each get exactly one alert for a failure, and one for a late run."""

import json
from datetime import date
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from support.runs import backfill_day, forget_runs, mark_success
from support.waiting import wait_until

DAGS = ["alerts_failing", "alerts_late"]


def received(stack):
    lines = stack.service_log("alert-sink").splitlines()
    return [json.loads(line[line.index('{"channel"') :]) for line in lines if '{"channel"' in line]


@pytest.fixture(scope="module")
def outcome(stack):
    """Run everything to its end first, so that a second alert has had its chance to arrive."""
    for dag_id in DAGS:
        forget_runs(stack, dag_id)
    earlier = len(received(stack))

    def alerts(dag_id):
        return [alert for alert in received(stack)[earlier:] if alert["subject"].startswith(f"{dag_id} ")]

    def both_channels(dag_id):
        return {alert["channel"] for alert in alerts(dag_id)} == {"email", "webhook"}

    # The backfill starts first and waits as long, so a deadline of its own would pass first.
    backfill = backfill_day(stack, "alerts_late", date(2015, 6, 1))
    late = stack.trigger("alerts_late", day=date(2015, 6, 2))
    failing = stack.trigger("alerts_failing", day=date(2015, 6, 3))
    for dag_id in DAGS:
        wait_until(lambda dag_id=dag_id: both_channels(dag_id), f"the alerts of {dag_id}", interval=1)
    for run_id in (backfill, late):
        mark_success(stack, "alerts_late", run_id, "wait")
    late_states = [stack.finish("alerts_late", run_id) for run_id in (backfill, late)]

    yield SimpleNamespace(
        failing=failing, late=late, late_states=late_states, alerts={dag: alerts(dag) for dag in DAGS}
    )
    for dag_id in DAGS:
        stack.pause(dag_id)


def test_three_failed_tasks_make_one_alert(outcome):
    alerts = outcome.alerts["alerts_failing"]
    assert sorted(alert["channel"] for alert in alerts) == ["email", "webhook"]
    for alert in alerts:
        body = alert["body"].replace("\r\n", "\n")
        assert alert["subject"].startswith("alerts_failing failed for 2015-06-03")
        assert "Task: die\nError: none reported: the task was killed" in body
        assert "Task: divide[1]\nError: ZeroDivisionError: division by zero" in body
        assert "Task: log_in\nError: ConnectionError: the password *** was refused" in body
        assert f"/dags/alerts_failing/runs/{quote(outcome.failing, safe='')}/tasks/log_in" in body


def test_a_late_run_makes_one_alert_and_a_backfill_none(outcome):
    alerts = outcome.alerts["alerts_late"]
    assert sorted(alert["channel"] for alert in alerts) == ["email", "webhook"]
    for alert in alerts:
        assert alert["subject"] == "alerts_late missed its deadline for 2015-06-02"
        assert f"/dags/alerts_late/runs/{quote(outcome.late, safe='')}" in alert["body"]


def test_a_late_run_is_not_cancelled(outcome):
    assert outcome.late_states == ["success", "success"]
