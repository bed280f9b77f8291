"""Try again, give up in time, or do not try again at all."""

import time
from datetime import timedelta

from airflow.sdk import DAG, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

from samples.patterns.arguments import pattern


@task(retries=2, retry_delay=timedelta(seconds=2))
def flaky() -> None:
    if get_current_context()["ti"].try_number == 1:
        raise ConnectionError("The first try fails on purpose.")


@task(retries=1, retry_delay=timedelta(seconds=2), execution_timeout=timedelta(seconds=1))
def too_slow() -> None:
    time.sleep(600)


@task(retries=2)
def hopeless() -> None:
    raise AirflowFailException("Bad input stays bad, so this is not tried again.")


with DAG("pattern_retries", **pattern(__file__)) as dag:
    flaky()
    too_slow()
    hopeless()
