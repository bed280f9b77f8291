"""For the tests of `stack run`."""

import os
import select
import time
from textwrap import dedent, indent

HEAD = """\
import os
import time
from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
from airflow.sdk import DAG, Connection, Variable, task

import stackkit

with DAG("{name}", **stackkit.daily(first_day="2999-01-01", is_paused_upon_creation=True)) as dag:
"""
DEBUGGED = """
@task(retries=0, execution_timeout=timedelta(microseconds=1))
def count():
    number = 21
    breakpoint()
    number += 1
    raise ValueError("on purpose")

count()
"""


def write_dag(folder, body, name="orders"):
    (path := folder / f"{name}.py").write_text(HEAD.format(name=name) + indent(dedent(body), "    ") + "\n")
    return path


def connection(host):
    return {"conn_type": "generic", "host": host} | dict.fromkeys(["port", "login", "password", "schema", "extra"])


def read_until(descriptor, text, seconds=300):
    """What a process has written, up to where `text` shows."""
    seen, deadline = "", time.monotonic() + seconds
    while text not in seen:
        readable = select.select([descriptor], [], [], max(0, deadline - time.monotonic()))[0]
        more = os.read(descriptor, 65536) if readable else b""
        assert more, f"{text!r} did not follow:\n{seen}"
        seen += more.decode(errors="replace")
    return seen
