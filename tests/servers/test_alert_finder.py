"""What the keeper finds and delivers, on Postgres with Airflow's real schema."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

import stackkit
from stackkit import alerts
from stackkit.alerts import spool
from stackops.airflow_compat import run_control
from stackops.alerts import channels, failures, health, outbox, service, store
from stackops.keeper.isolation import each_dag
from stackops.pipelines import plans
from stackops.pipelines.requests import KEEPER as KEEPER_NAME
from support.alerts import break_import, fail, new_backfill
from support.pipelines import quiet_dag, work
from support.waiting import wait_until

DAY = "2020-03-05"


class Keeper:
    def __init__(self, metadata):
        self.metadata, self.finder = metadata, service.Finder()

    def look(self):
        self.finder.step(datetime.now(UTC))
        assert not self.metadata.sql("SELECT subject FROM stackkit.alerts WHERE kind = 'finder'")

    def sent(self):
        """The subjects that one more round delivers. Their bodies are kept."""
        self.look()
        self.bodies = {}

        def deliver(channel, subject, body):
            assert subject not in self.bodies
            self.bodies[subject] = body

        courier = outbox.Courier(channels.WEBHOOK, deliver)
        while courier.step() != outbox.IDLE:
            pass
        return list(self.bodies)

    def shown(self):
        self.look()
        return [row[0] for row in self.metadata.sql("SELECT subject FROM stackkit.open_alerts ORDER BY id")]

    def wait(self, **length):
        """As if the open alerts had been raised that much earlier."""
        self.look()
        self.metadata.sql(
            "UPDATE stackkit.alerts SET raised_at = raised_at - %(by)s, release_at = release_at - %(by)s",
            {"by": timedelta(**length)},
        )


@pytest.fixture
def keeper(metadata, tmp_path, monkeypatch):
    monkeypatch.setenv("ALERT_WEBHOOK_URL", "http://127.0.0.1/replaced-in-each-test")
    monkeypatch.setattr(spool, "FOLDER", tmp_path / "spool")
    monkeypatch.setattr(health, "MARKS", tmp_path / "marks")
    spool.FOLDER.mkdir()
    health.MARKS.mkdir()
    for name in health.ALWAYS:
        (health.MARKS / name).touch()
        os.utime(health.MARKS / name, (0, time.time() + 3600))
    return Keeper(metadata)


def daily(dag_id, *upstreams, task=(), **options):
    with DAG(dag_id, **stackkit.daily(first_day="2200-01-01", **options)) as dag:
        [stackkit.wait_for(name, task) for name in upstreams] >> EmptyOperator(task_id="load")
        EmptyOperator(task_id="other")
    return dag


def plain(dag_id="plain", schedule="@daily", **options):
    with DAG(dag_id, schedule=schedule, start_date=datetime(2020, 1, 1, tzinfo=UTC), **options) as dag:
        EmptyOperator(task_id="load")
    return dag


def queued_ago(metadata, run, **length):
    metadata.sql("UPDATE stackkit.alerts_began SET at = now() - interval '2 days'")
    metadata.sql("UPDATE dag_run SET queued_at = now() - %s WHERE id = %s", [timedelta(**length), run.id])


# ---- Failed runs ----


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


# ---- Waits ----


def test_a_late_run_alerts_once_and_a_cleared_one_gets_its_full_time(keeper, metadata):
    metadata.add_dag(daily("sales", deadline=timedelta(hours=2)), daily("free", deadline=None))
    run = metadata.add_run("sales", DAY, "running", tasks={"load": "deferred"})
    backfill = {"run_type": "backfill", "backfill_id": new_backfill(metadata, "sales")}
    for other in (
        metadata.add_run("free", DAY, "running"),
        metadata.add_run("sales", "2020-01-01", "queued", **backfill),
    ):
        queued_ago(metadata, other, hours=9)
    queued_ago(metadata, run, minutes=119)
    assert keeper.sent() == []
    queued_ago(metadata, run, minutes=121)
    assert keeper.sent() == [subject := f"sales missed its deadline for {DAY}"]
    assert "2:00:00" in keeper.bodies[subject] and "Task: load (deferred)" in keeper.bodies[subject]
    assert keeper.sent() == []
    metadata.set_run(run, "queued")
    assert keeper.shown() == []


def test_a_run_that_is_late_only_by_waiting_for_a_late_one_adds_no_alert(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("customers", "sales"))
    upstream = metadata.add_run("sales", DAY, "running", tasks={"load": "running"})
    reader = metadata.add_run("customers", DAY, "running", tasks={"wait_for_sales": "deferred"})
    queued_ago(metadata, upstream, minutes=359)
    queued_ago(metadata, reader, minutes=361)
    assert keeper.sent() == []
    queued_ago(metadata, upstream, minutes=361)
    keeper.wait(hours=2)
    assert keeper.sent() == [f"sales missed its deadline for {DAY}"]
    metadata.set_run(upstream, "success")
    assert keeper.sent() == []
    keeper.wait(minutes=61)
    assert keeper.sent() == [f"customers missed its deadline for {DAY}"]


def test_a_due_period_with_no_run_alerts_unless_the_dag_is_paused_or_catching_up(keeper, metadata):
    metadata.add_dag(plain("stuck", catchup=True), plain("busy", catchup=True))
    metadata.add_dag(plain("off", catchup=True), paused=True)
    metadata.add_run("busy", "2020-01-01")
    assert keeper.sent() == []
    keeper.wait(minutes=6)
    [subject] = keeper.sent()
    assert subject.startswith("stuck has no run for ")
    metadata.add_run("stuck", "2020-01-01", "queued")
    assert keeper.shown() == []


def test_a2_dags_that_stop_importing_for_one_reason_are_one_alert_and_unhealthy(keeper, metadata):
    metadata.add_dag(daily("sales"), daily("orders"), daily("customers", "sales"))
    metadata.add_dag(daily("off"), paused=True)
    error = 'Traceback (most recent call last):\n  File "x.py", line 1\n    import helper\nKeyError: 3\nmore\n'
    break_import(metadata, dict.fromkeys(["sales.py", "orders.py", "off.py", "new.py"], error))
    assert keeper.sent() == []
    keeper.wait(minutes=2)
    assert keeper.sent() == [subject := "2 DAGs no longer import"]
    assert "File: orders.py, sales.py\nHolds up: customers\nError: KeyError: 3\n" in keeper.bodies[subject]
    assert metadata.sql("SELECT unhealthy FROM stackkit.open_alerts") == [(True,)]
    metadata.sql("DELETE FROM import_error")
    assert keeper.shown() == []


def test_a2_a_chore_that_keeps_failing_for_two_dags_in_one_way_is_one_alert(keeper, pipelines):
    pipelines.add(daily("sales"), daily("orders"))

    def watch(error):
        for dag_id in ("sales", "orders"):
            with pipelines.view() as view, each_dag(view, dag_id, "watching files"):
                if error:
                    raise OSError(error)

    watch("The server is away.")
    assert keeper.sent() == []
    keeper.wait(minutes=6)
    assert keeper.sent() == ["orders, sales: The keeper failed at watching files: The server is away."]
    watch(None)
    assert keeper.shown() == []


# ---- Services, and alerts that are sent ----


def test_an_unhealthy_service_alerts_but_not_one_that_is_starting_with_the_keeper(keeper, metadata):
    (health.MARKS / "airflow-scheduler").unlink()
    keeper.wait(hours=8)  # The stack was down overnight.
    keeper = Keeper(metadata)
    assert keeper.sent() == []
    keeper.wait(minutes=6)
    assert keeper.sent() == ["The service airflow-scheduler is not healthy"]
    (health.MARKS / "airflow-scheduler").touch()
    (health.MARKS / "airflow-keeper.restarted").touch()
    assert keeper.sent() + keeper.sent() == keeper.shown() == ["The service airflow-keeper hung, and was restarted"]


def test_a_keyed_alert_is_sent_once_until_it_is_resolved(keeper):
    for _ in range(2):
        alerts.send("The backup failed", "a", key="backup")
        alerts.send("The backup failed", "b", key="backup")
        assert keeper.sent() == ["The backup failed"]
        alerts.send("The backup failed", "c", key="backup")
        alerts.resolve("backup")
        assert keeper.sent() == keeper.shown() == []
    alerts.send("Over before the keeper came", "", key="backup")
    alerts.resolve("backup")
    assert keeper.sent() == ["Over before the keeper came"]


def test_a2_a_source_that_stays_away_alerts_and_a_short_outage_does_not(keeper, metadata):
    metadata.add_dag(daily("sales"))
    away = {"key": "source", "dag_id": "sales", "after": timedelta(minutes=5)}
    alerts.send("short", "", **away)
    keeper.wait(minutes=4)
    alerts.resolve("source")
    alerts.send("long", "", **away)
    keeper.wait(minutes=4)
    assert keeper.sent() == keeper.shown() == []
    keeper.wait(minutes=2)
    assert keeper.sent() == ["long"]
    metadata.sql("UPDATE dag SET is_paused = true")
    alerts.send("long", "", key="source", dag_id="sales")
    assert keeper.sent() == []
    metadata.sql("UPDATE stackkit.alerts SET seen_at = now() - interval '4 minutes'")
    assert keeper.shown() == []


def test_odd_text_and_a_stray_file_stop_nothing(keeper):
    (spool.FOLDER / "0.json").write_text('{"key": 7}')
    assert keeper.sent() == ["An alert could not be read"]
    alerts.send("Customer 42", "", key=42)
    alerts.resolve(42)
    assert keeper.sent() == ["Customer 42"] and "Customer 42" not in keeper.shown()
    alerts.send("failed\r\nCc: c@example.com", "a\x00b\udcff %s :name", key="\x00")
    assert keeper.sent() == ["failed Cc: c@example.com"]
    assert list(keeper.bodies.values()) == ["a b  %s :name"]
    assert not spool.waiting()


def test_with_no_channel_an_alert_is_logged_and_shown_until_it_is_dismissed(keeper, metadata, monkeypatch, caplog):
    monkeypatch.delenv("ALERT_WEBHOOK_URL")
    alerts.send("Mine", "words", key="mine")
    with caplog.at_level(logging.ERROR):
        assert keeper.shown() == ["Mine"]
    assert caplog.messages == ["ALERT: Mine\nwords"]
    store.dismiss(metadata.session, store.shown(metadata.session)[0]["id"])
    metadata.session.commit()
    alerts.send("Mine", "words", key="mine")
    assert keeper.shown() == []


def test_a_part_that_breaks_is_an_alert_and_stops_no_other(keeper, metadata, monkeypatch):
    monkeypatch.setattr(failures, "find", lambda *args: 1 / 0)
    monkeypatch.setattr(service, "BLIND", timedelta())
    alerts.send("Mine", "")
    keeper.finder.step(datetime.now(UTC))
    assert metadata.sql("SELECT subject FROM stackkit.open_alerts ORDER BY id") == [
        ("Mine",),
        ("The keeper cannot look for failed runs",),
    ]
    assert not keeper.finder.all_well


# ---- Delivery ----


@pytest.fixture
def hook(keeper, monkeypatch):
    """A webhook that takes one message a second, as Slack's does, and none while it is `down`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            subject = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["subject"]
            status = 503 if server.down else 400 if subject == "poison" else 200
            if status == 200 and server.clock - server.last < 1:
                status = 429
            if status == 200:
                server.last = server.clock
                server.received.append(subject)
            self.send_response(status)
            self.end_headers()

        def do_GET(self):
            server.received.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.down, server.clock, server.last = [], False, 1, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALERT_WEBHOOK_URL", f"http://127.0.0.1:{server.server_port}/hook")
        monkeypatch.setenv("ALERT_HEARTBEAT_URL", f"http://127.0.0.1:{server.server_port}/beat")
        yield server
        server.shutdown()


def deliver_for(hook, seconds):
    """A new courier's work, on the webhook's clock."""
    courier, until = outbox.Courier(channels.WEBHOOK, channels.deliver), hook.clock + seconds
    while hook.clock < until:
        hook.clock += courier.step()


def test_a3_ten_alerts_all_arrive_at_one_a_second(keeper, hook):
    for number in range(10):
        alerts.send(f"alert {number}", "")
    keeper.look()
    deliver_for(hook, 12)
    assert hook.received == [f"alert {number}" for number in range(10)]


def test_alerts_outlast_an_outage_of_the_channel_and_a_restart_of_the_keeper(keeper, hook, metadata):
    hook.down = True
    for subject in ("poison", "first", "second"):
        alerts.send(subject, "", key=subject)
    alerts.resolve("second")
    keeper.look()
    deliver_for(hook, 150)
    deliver_for(hook, 150)
    undelivered = metadata.sql("SELECT undelivered FROM stackkit.open_alerts")
    assert undelivered == [("ALERT_WEBHOOK_URL: the server answered HTTP 503",)] * 3
    hook.down = False
    deliver_for(hook, 20)
    assert sorted(hook.received) == ["first", "second"]


def test_what_waited_for_a_channel_goes_to_its_replacement_and_not_again_to_the_others(keeper, metadata, monkeypatch):
    monkeypatch.setenv("ALERT_URLS", "json://127.0.0.1/broken json://127.0.0.1/kept")
    alerts.send("Mine", "")
    assert keeper.sent() == ["Mine"]  # By the webhook alone.
    monkeypatch.setenv("ALERT_URLS", "json://127.0.0.1/kept json://127.0.0.1/new")
    assert keeper.sent() == []
    assert {name for (name,) in metadata.sql("SELECT channel FROM stackkit.alert_outbox")} == set(
        channels.apprise_urls()
    )


def test_the_heartbeat_stops_when_alerts_cannot_be_delivered(keeper, hook, metadata):
    watchdog = service.Watchdog(keeper.finder)
    alerts.send("Mine", "")
    keeper.look()
    watchdog.beat()
    assert hook.received == ["/beat"]
    metadata.sql("UPDATE stackkit.alert_outbox SET queued_at = now() - interval '16 minutes'")
    keeper.look()
    watchdog.beat()
    assert hook.received == ["/beat"]


def test_an_outage_of_postgres_is_reported_once_without_it(keeper, hook):
    watchdog = service.Watchdog(keeper.finder)
    keeper.look()
    watchdog.report_outage()
    keeper.finder.reached_database_at -= service.OUTAGE
    for hook.down in (True, False, False):
        hook.clock += 60
        watchdog.report_outage()
        watchdog.beat()
    assert hook.received == ["The metadata database does not answer"]


KEEPER = """
import sys, time
from pathlib import Path
from stackkit.alerts import spool
from stackops import liveness
from stackops.airflow_compat import run_control
from stackops.alerts import health, service

spool.FOLDER, health.MARKS, liveness.PULSE = map(Path, sys.argv[1:])
service.start()
time.sleep(600)
"""


def test_a_keeper_that_is_killed_while_the_channel_is_down_loses_nothing(keeper, hook, metadata, tmp_path):
    @contextmanager
    def running():
        with subprocess.Popen(
            [sys.executable, "-c", KEEPER, spool.FOLDER, health.MARKS, tmp_path / "pulse"]
        ) as process:
            try:
                yield
            finally:
                process.kill()

    metadata.add_dag(daily("sales"))
    fail(metadata, "sales", DAY, load="E")
    hook.down = True
    with running():
        wait_until(lambda: metadata.sql("SELECT 1 FROM stackkit.open_alerts WHERE undelivered <> ''"), "a refusal")
    hook.down = False
    with running():
        wait_until(lambda: not metadata.sql("SELECT 1 FROM stackkit.alert_outbox"), "the delivery")
    assert hook.received == [f"sales failed for {DAY} in load"]
