"""A real SMTP server and a real webhook each get exactly one alert for each cause."""

import json
import time
from datetime import date
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from support import faults
from support.alerts import received
from support.runs import backfill_day, forget_runs, mark_success
from support.waiting import wait_until

DAGS = ["alerts_failing", "alerts_late", "alerts_plain", "alerts_downstream"]
CHANNELS = ["email", "webhook"]


def all_delivered(stack, *dag_ids):
    """Whether the keeper has dealt with each failed run of these DAGs, and has nothing of theirs left to send."""
    names = ", ".join(f"'{dag_id}'" for dag_id in dag_ids)
    left = f"""
        SELECT dag_id FROM dag_run LEFT JOIN stackkit.reported_runs USING (dag_id, run_id)
        WHERE dag_id IN ({names}) AND state = 'failed' AND ended_at IS DISTINCT FROM end_date
        UNION ALL SELECT subject FROM stackkit.alerts
        WHERE (dag_id IN ({names}) OR split_part(subject, ' ', 1) IN ({names}))
        AND (NOT released OR id IN (SELECT alert_id FROM stackkit.alert_outbox))
    """
    return not stack.sql(left, "airflow")


@pytest.fixture(scope="module")
def outcome(stack):
    """Run everything to its end first, so that a second alert has had its chance to arrive."""
    for dag_id in DAGS:
        forget_runs(stack, dag_id)
        stack.pause(dag_id, False)
    earlier = len(received(stack))

    def alerts(dag_id):
        return [alert for alert in received(stack)[earlier:] if alert["subject"].startswith(f"{dag_id} ")]

    # The backfill starts first and waits as long, so a deadline of its own would pass first.
    backfill = backfill_day(stack, "alerts_late", date(2015, 6, 1))
    late = stack.trigger("alerts_late", day=date(2015, 6, 2))
    failed = {dag_id: stack.trigger(dag_id, day=date(2015, 6, 3)) for dag_id in DAGS if dag_id != "alerts_late"}
    failing = failed["alerts_failing"]
    assert [stack.finish(dag_id, run_id) for dag_id, run_id in failed.items()] == ["failed"] * 3
    wait_until(lambda: alerts("alerts_late"), "the alert for the late run", interval=1)
    for run_id in (backfill, late):
        mark_success(stack, "alerts_late", run_id, "wait")
    late_states = [stack.finish("alerts_late", run_id) for run_id in (backfill, late)]

    wait_until(lambda: all_delivered(stack, *DAGS), "the alerts to be delivered", interval=2)

    yield SimpleNamespace(
        failing=failing, late=late, late_states=late_states, alerts={dag: alerts(dag) for dag in DAGS}
    )
    for dag_id in DAGS:
        stack.pause(dag_id)


def test_three_failed_tasks_make_one_alert(outcome):
    alerts = outcome.alerts["alerts_failing"]
    assert sorted(alert["channel"] for alert in alerts) == CHANNELS
    for alert in alerts:
        body = alert["body"].replace("\r\n", "\n")
        assert alert["subject"].startswith("alerts_failing failed for 2015-06-03")
        assert "Task: die\nError: none reported: the task was killed" in body
        assert "Task: divide[1]\nError: ZeroDivisionError: division by zero" in body
        assert "Task: log_in\nError: ConnectionError: the password *** was refused" in body
        assert f"/dags/alerts_failing/runs/{quote(outcome.failing, safe='')}/tasks/log_in" in body


def test_a6_the_dag_that_waited_is_named_and_sends_nothing(outcome):
    assert "Holds up: alerts_downstream" in outcome.alerts["alerts_failing"][0]["body"]
    assert outcome.alerts["alerts_downstream"] == []


def test_a5_a6_a_plain_dag_alerts_without_its_row_and_a_task_can_send_but_not_mention(outcome):
    own, failure = (alert for alert in outcome.alerts["alerts_plain"] if alert["channel"] == "webhook")
    assert own["subject"] == "alerts_plain has something to say"
    assert "channel" in own["body"] and "@channel" not in own["body"]
    assert "violates check constraint" in failure["body"] and "Annabel" not in failure["body"]


def test_open_alerts_show_in_status_and_in_the_ui(stack, outcome):
    late = "SELECT id FROM stackkit.open_alerts WHERE dag_id = 'alerts_late'"
    wait_until(lambda: not stack.sql(late, "airflow"), "the keeper to close the alert of the run that has ended")
    for shown in (
        json.loads(stack.cli("status", "--json", check=False).stdout),
        stack.api.get("/stackkit/alerts", prefix=""),
    ):
        assert [
            alert["subject"] for alert in shown["alerts"] if alert["dag_id"] in ("alerts_failing", "alerts_late")
        ] == [outcome.alerts["alerts_failing"][0]["subject"]]


def test_each_service_leaves_its_mark(stack):
    fresh = stack.exec("airflow-keeper", "find", "/run/health", "-type", "f", "-mmin", "-3", "-printf", "%f\n")
    airflow = {f"airflow-{name}" for name in ("apiserver", "scheduler", "dag-processor", "triggerer", "worker")}
    assert set(fresh.stdout.split()) >= {*airflow, "backup", "redis"}


def test_a_late_run_makes_one_alert_and_a_backfill_none(outcome):
    alerts = outcome.alerts["alerts_late"]
    assert sorted(alert["channel"] for alert in alerts) == CHANNELS
    for alert in alerts:
        assert alert["subject"] == "alerts_late missed its deadline for 2015-06-02"
        assert f"/dags/alerts_late/runs/{quote(outcome.late, safe='')}" in alert["body"]


def test_a_late_run_is_not_cancelled(outcome):
    assert outcome.late_states == ["success", "success"]


@pytest.mark.long
@pytest.mark.disruptive
def test_each_alert_outlasts_five_minutes_without_a_channel_and_a_killed_keeper(stack):
    faults.killable_pid(stack, "airflow-keeper")
    dags = ("alerts_backfill", "alerts_plain", "alerts_fragile")
    fragile = stack.dags / "alerts_fragile_dag.py"
    fragile.write_text('from airflow.sdk import DAG\n\ndag = DAG("alerts_fragile")\n')
    for dag_id in dags:
        forget_runs(stack, dag_id)
        stack.pause(dag_id, False)
    stack.exec("alert-sink", "touch", "/tmp/down")
    earlier, began = len(received(stack)), time.monotonic()
    try:
        fragile.write_text("import alerts_no_such_module\n")
        stack.trigger("alerts_plain")
        days = ("--from", "2015-07-01", "--to", "2015-07-30", "--rerun")
        assert stack.cli("backfill", "alerts_backfill", *days, check=False).returncode == 1
        refused = "SELECT id FROM stackkit.open_alerts WHERE dag_id = 'alerts_fragile' AND undelivered <> ''"
        wait_until(lambda: stack.sql(refused, "airflow"), "a refused try", 300, interval=5)
        faults.crash(stack, "airflow-keeper")
        status = stack.cli("status", check=False)
        assert status.returncode == 1 and "alerts_fragile no longer imports" in status.stdout
        assert "NOT DELIVERED YET" in status.stdout
        time.sleep(max(0, began + 300 - time.monotonic()))  # The outage itself.
        assert received(stack)[earlier:] == []
    finally:
        stack.exec("alert-sink", "rm", "/tmp/down")
        fragile.unlink()
    wait_until(lambda: all_delivered(stack, *dags), "the alerts to be delivered", 300, interval=5)
    for channel in CHANNELS:
        subjects = [alert["subject"] for alert in received(stack)[earlier:] if alert["channel"] == channel]
        backfill, broken, failure, own = sorted(subject for subject in subjects if subject.startswith(dags))
        assert backfill == "alerts_backfill failed in 30 runs of a backfill, from 2015-07-01 to 2015-07-30"
        assert (broken, own) == ("alerts_fragile no longer imports", "alerts_plain has something to say")
        assert failure.startswith("alerts_plain failed for ")
    stack.wait_until_healthy()
