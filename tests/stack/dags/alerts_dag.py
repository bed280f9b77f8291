"""DAGs that fail, die and run late, for tests/stack/test_alerts.py."""

import os
import signal
from datetime import timedelta

from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, task
from airflow.sdk.log import mask_secret

import stackkit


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


with DAG("alerts_failing", **arguments()):
    log_in()
    divide.expand(by=[1, 0])
    die()

with DAG("alerts_late", **arguments(deadline=timedelta(seconds=5))):
    WaitSensor(task_id="wait", time_to_wait=timedelta(hours=1), deferrable=True)
