"""Alerts for the stack's services, and those that are sent with `stackkit.alerts`."""

import logging
from datetime import UTC, datetime, timedelta

from stackkit import alerts
from stackkit.alerts import spool
from stackops.alerts import failures, health, service, store
from support.alert_keeper import Keeper, daily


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
