"""Alerts reach a real webhook through outages and restarts, and the heartbeat stops when they cannot."""

import json
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stackkit import alerts
from stackkit.alerts import spool
from stackops.alerts import channels, health, outbox, service
from support.alert_keeper import DAY, daily
from support.alerts import fail
from support.waiting import wait_until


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
