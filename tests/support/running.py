"""DAG files for the tests of `stack run`."""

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


def write_dag(folder, body, name="orders"):
    (path := folder / f"{name}.py").write_text(HEAD.format(name=name) + indent(dedent(body), "    ") + "\n")
    return path


def connection(host):
    return {"conn_type": "generic", "host": host} | dict.fromkeys(["port", "login", "password", "schema", "extra"])
