"""Which failed runs alert, and that one cause makes one message."""

import json
from datetime import date, timedelta

import pytest

import stackkit
from stackkit import alerts
from stackops.airflow_compat import run_control
from stackops.alerts import failures
from stackops.pipelines import plans
from stackops.pipelines.requests import KEEPER as KEEPER_NAME
from support.alert_keeper import DAY, Keeper, daily, plain, queued_ago
from support.alerts import fail, new_backfill
from support.pipelines import quiet_dag, work


def test_a1_a_failure_is_found_without_a_callback_and_sent_once_across_restarts(keeper, metadata):
    metadata.add_dag(dag := daily("sales"))
    assert not dag.has_on_failure_callback
    fail(metadata, "sales", DAY, load="ValueError: no", other=None)
    assert keeper.sent() == [subject := f"sales failed for {DAY} in load"]
    assert "Task: load\nError: ValueError: no\nLog: http" in keeper.bodies[subject]
    assert "Task: other\nError: none reported" in keeper.bodies[subject]
    assert Keeper(metadata).sent() == []
    assert keeper.shown() == [subject]


def test_a_cleared_run_closes_its_alert_and_alerts_again_if_it_fails_again(keeper, metadata):
    metadata.add_dag(daily("sales"))
    run = fail(metadata, "sales", DAY, load="E")
    assert len(keeper.sent()) == 1
    metadata.set_run(run, "queued")
    assert keeper.shown() == []
    metadata.set_run(run, "failed")
    assert len(keeper.sent()) == 1
    metadata.set_run(run, "queued")  # Between two rounds.
    metadata.set_run(run, "failed")
    assert len(keeper.sent()) == len(keeper.shown()) == 1


def test_the_keepers_own_retries_that_fail_in_the_same_way_send_nothing_more(keeper, metadata):
    metadata.add_dag(daily("sales"))
    run = fail(metadata, "sales", DAY, load="E")
    [subject] = keeper.sent()

    def retry(who):
        run_control.note_in_audit_log(metadata.session, "sales", run.run_id, who, "Its file has changed.")
        metadata.session.commit()
        metadata.set_run(run, "queued")
        keeper.look()
        metadata.set_run(run, "failed")
        return keeper.sent()

    assert retry(KEEPER_NAME) == retry(KEEPER_NAME) == []
    assert keeper.shown() == [subject]
    assert retry("ada") == [subject]
    metadata.set_task(run, "other", "failed")
    assert retry(KEEPER_NAME) == [subject]


def test_a6_a_plain_dag_alerts_and_its_next_success_closes_that(keeper, metadata):
    metadata.add_dag(plain(), plain("by_hand", None), daily("sales"))
    for dag_id, day in (("plain", DAY), ("by_hand", None), ("sales", DAY)):
        fail(metadata, dag_id, day, load="E")
    assert [subject.split()[0] for subject in keeper.sent()] == ["plain", "by_hand", "sales"]
    for dag_id in ("plain", "by_hand", "sales"):
        metadata.add_run(dag_id, "2020-03-06", run_type="manual")
    assert keeper.shown() == [f"sales failed for {DAY} in load"]


@pytest.mark.parametrize("order", [1, -1])
def test_a6_one_refused_file_is_one_alert_that_names_what_it_holds_up(keeper, metadata, order):
    metadata.add_dag(daily("sales"), daily("customers", "sales"), daily("marts", "customers"), daily("apart"))
    for dag_id, task in [("sales", "load"), ("customers", "wait_for_sales"), ("marts", "wait_for_customers")][::order]:
        fail(metadata, dag_id, DAY, **{task: "RefusedFile: line 3"})
    assert keeper.sent() + keeper.sent() + keeper.sent() == [subject := f"sales failed for {DAY} in load"]
    assert keeper.shown() == [subject]
    [(body,)] = metadata.sql("SELECT body FROM stackkit.alerts")
    assert "Holds up: customers, marts\n" in body
    assert metadata.sql("SELECT count(*) FROM stackkit.reported_runs") == [(3,)]


def test_a_link_that_fails_before_the_upstreams_run_has_ended_waits_for_it(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("customers", "sales", task="load"))
    upstream = metadata.add_run("sales", DAY, "running", tasks={"load": "failed", "other": "running"})
    fail(metadata, "customers", DAY, wait_for_sales="E")
    assert keeper.sent() == []
    metadata.set_run(upstream, "failed")
    assert keeper.sent() + keeper.sent() == [f"sales failed for {DAY} in load"]


def test_a_downstream_failure_with_a_cause_of_its_own_is_not_swallowed(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("customers", "sales"))
    fail(metadata, "sales", DAY, load="E")
    fail(metadata, "customers", DAY, wait_for_sales="E", other="KeyError: own")
    fail(metadata, "customers", "2020-03-06", wait_for_sales="AirflowSensorTimeout: Gave up")
    assert len(keeper.sent()) == 3


def test_a_failing_backfill_is_one_summary_once_it_is_over(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("customers", "sales"))
    backfill = {"run_type": "backfill", "backfill_id": new_backfill(metadata, "sales")}
    last = metadata.add_run("sales", "2020-04-30", "queued", **backfill)
    for day in (str(date(2020, 4, number)) for number in range(1, 30)):
        fail(metadata, "sales", day, backfill, load=f"Missing: sales_{day}.csv")
        if day.endswith("5"):
            fail(metadata, "customers", day, wait_for_sales="E")
            assert keeper.sent() == []
    metadata.set_task(last, "other", "failed")
    metadata.set_run(last, "failed")
    assert keeper.sent() == [subject := "sales failed in 30 runs of a backfill, from 2020-04-01 to 2020-04-30"]
    assert keeper.bodies[subject].count("Task: ") == 2


def test_a_30_day_backfill_by_the_keeper_that_fails_each_day_is_one_alert(keeper, pipelines):
    with quiet_dag("sales", max_active_runs=8) as sales:
        work()
    with quiet_dag("customers") as customers:
        stackkit.wait_for("sales", window=timedelta(days=7)) >> work()
    pipelines.add(sales, customers)
    first, last = date(2020, 4, 1), date(2020, 4, 30)
    pipelines.failing = {("sales", str(first + timedelta(number))) for number in range(30)}
    with pipelines.view() as view:
        plans.create(view, plans.Order("sales", first, last, downstream=True), "ada")
    sent, calm = [], 0
    while calm < 3:
        calm = 0 if pipelines.keep() | pipelines.work() else calm + 1
        sent += keeper.sent()
    assert sent == ["sales failed in 30 runs of a backfill, from 2020-04-01 to 2020-04-30"]


def test_a_day_that_a_window_reads_explains_the_later_days_that_fail_on_it(keeper, pipelines):
    with quiet_dag("sales") as sales:
        work()
    with quiet_dag("week") as week:
        stackkit.wait_for("sales", window=timedelta(days=7)) >> work()
    pipelines.add(sales, week)
    pipelines.failing = {("sales", DAY)}
    for day in (DAY, "2020-03-06", "2020-03-07"):
        for dag_id in ("sales", "week"):
            pipelines.trigger(dag_id, day)
    pipelines.settle()
    assert pipelines.states("week", DAY, "2020-03-07") == ["failed"] * 3
    assert keeper.sent() + keeper.sent() == [f"sales failed for {DAY} in work"]


def test_another_run_that_succeeds_for_the_same_day_closes_the_alert(keeper, pipelines, metadata):
    pipelines.add(daily("sales"))
    fail(metadata, "sales", DAY, load="E")
    pipelines.keep()
    assert len(keeper.shown()) == 1
    metadata.add_run("sales", f"{DAY}T09:00:00Z", run_type="manual")
    pipelines.keep()
    assert keeper.shown() == []


def test_a_backfill_that_goes_on_for_long_is_reported_meanwhile_and_not_again(keeper, metadata):
    metadata.add_dag(daily("sales"))
    backfill = {"run_type": "backfill", "backfill_id": new_backfill(metadata, "sales")}
    last = metadata.add_run("sales", "2020-03-06", "queued", **backfill)
    fail(metadata, "sales", DAY, backfill, load="E")
    keeper.wait(minutes=31)
    assert len(keeper.sent()) == 1
    metadata.set_run(last, "failed")
    assert keeper.sent() == []
    assert keeper.shown() == [f"sales failed in 2 runs of a backfill, from {DAY} to 2020-03-06"]


def test_the_days_that_succeed_in_between_do_not_split_a_plain_dags_backfill(keeper, metadata):
    metadata.add_dag(plain())
    backfill = {"run_type": "backfill", "backfill_id": new_backfill(metadata, "plain")}
    last = metadata.add_run("plain", "2020-03-07", "queued", **backfill)
    fail(metadata, "plain", DAY, backfill, load="E")
    keeper.look()
    metadata.add_run("plain", "2020-03-06", **backfill)
    keeper.look()
    metadata.set_run(last, "failed")
    assert len(keeper.sent()) == 1


def test_like_failures_in_a_row_are_one_alert_but_the_next_days_is_new(keeper, metadata, monkeypatch):
    metadata.add_dag(daily("sales"))
    fail(metadata, "sales", "2020-03-01", load="Refused: line 7")
    assert len(keeper.sent()) == 1
    fail(metadata, "sales", "2020-03-02", load="Refused: line 19")
    fail(metadata, "sales", "2020-03-03", load="OperationalError: away")
    assert keeper.sent() == ["sales failed for 2020-03-03 in load"]
    monkeypatch.setattr(failures, "SAME_OUTBREAK", timedelta())
    fail(metadata, "sales", "2020-03-04", load="Refused: line 7")
    assert keeper.sent() == ["sales failed for 2020-03-04 in load"]


def test_twins_and_dags_that_opt_out_alert_nobody_but_a_dag_that_paused_itself_does(keeper, metadata):
    production = daily("sales", tags=["twin"])
    metadata.add_dag(production, stackkit.create_test_dag(daily("orders")), plain(tags=[alerts.NO_ALERTS]), paused=True)
    for dag_id in ("sales", "orders_test", "plain"):
        fail(metadata, dag_id, DAY, {"run_type": "manual"}, load="E")
    assert keeper.sent() == [f"sales failed for {DAY} in load"]


def test_a_run_that_a_person_marked_failed_alerts_nobody(keeper, metadata):
    metadata.add_dag(daily("sales"))
    run = metadata.add_run("sales", DAY, "running")
    metadata.sql(
        "INSERT INTO log (dttm, event, dag_id, run_id, extra) VALUES (now(), 'patch_dag_run', 'sales', %s, %s)",
        [run.run_id, json.dumps({"state": "failed", "method": "PATCH"})],
    )
    metadata.set_run(run, "failed")
    assert keeper.sent() == []


def test_the_upgrade_sends_nothing_for_old_history(keeper, metadata):
    metadata.add_dag(daily("sales"))
    fail(metadata, "sales", DAY, load="E")
    queued_ago(metadata, metadata.add_run("sales", "2020-03-06", "running"), hours=7)
    metadata.sql("UPDATE stackkit.alerts_began SET at = now()")
    assert keeper.sent() == keeper.shown() == []
