"""The keeper's search for alerts, on Postgres with Airflow's real schema, and DAGs for it to look at."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

import stackkit
from stackkit.alerts import spool
from stackops.alerts import channels, health, outbox, service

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
