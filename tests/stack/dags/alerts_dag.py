"""DAGs that fail, die and run late, for tests/stack/test_alerts.py."""

import os
import signal
from datetime import timedelta

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, task
from airflow.sdk.log import mask_secret

import stackkit
from stackkit import alerts


def arguments(**options):
    # The schedule begins in the far future, so the only runs are the tests' own.
    default_args = {"retries": 0, "retry_delay": timedelta(seconds=1)}
    return stackkit.daily(first_day="2200-01-01", default_args=default_args, **options)


@task(retries=1, on_failure_callback=lambda context: None)
def log_in() -> None:
    password = "correct-horse-battery"
    mask_secret(password)
    raise ConnectionError(f"the password {password} was refused")


@task
def divide(by: int) -> float:
    return 1 / by


@task
def die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


@task
def store() -> None:
    alerts.send("alerts_plain has something to say", "Hello @channel")
    statements = [
        "CREATE TEMP TABLE people (name text, age int CHECK (age > 0))",
        "INSERT INTO people VALUES ('Annabel', 0)",
    ]
    PostgresHook("warehouse").run(statements)


with DAG("alerts_plain"):
    store()

with DAG("alerts_downstream", **arguments()):
    stackkit.wait_for("alerts_failing")

with DAG("alerts_backfill", **arguments()):
    divide(0)

with DAG("alerts_failing", **arguments()):
    log_in()
    divide.expand(by=[1, 0])
    die()

with DAG("alerts_late", **arguments(deadline=timedelta(seconds=5))):
    WaitSensor(task_id="wait", time_to_wait=timedelta(hours=1), deferrable=True)
