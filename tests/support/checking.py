"""Folders of small DAGs for `stack check`."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from stackops.airflow_compat.dag_files import DatabaseFacts
from stackops.check import parsing
from stackops.check.findings import Unchecked
from stackops.check.known import Known
from stackops.check.mistakes import examine, mistakes

HEAD = """
from datetime import datetime, timedelta
import pendulum
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as SQL
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, BaseHook, CronPartitionTimetable, TaskGroup, Variable, task
from stackkit import Column, Source, create_test_dag, daily, hourly, monthly, wait_for, weekly

def plain(schedule, zone="UTC", **options):
    return {"schedule": schedule, "start_date": pendulum.datetime(2024, 1, 1, tz=zone), **options}

def sensor(dag_id="sales", **options):
    return ExternalTaskSensor(task_id="wait", external_dag_id=dag_id, **options)

@task
def names():
    return ["load"]

@task.short_circuit
def on_weekdays():
    return True
"""


def sales(schedule="daily()"):
    return f"""
with DAG("sales", **{schedule}) as sales:
    EmptyOperator(task_id="load")
    with TaskGroup("checks"):
        EmptyOperator(task_id="totals")
"""


def dag(name, body, schedule="daily()"):
    return f'\nwith DAG("{name}", **{schedule}) as {name}:\n    {body}\n'


@pytest.fixture
def dags(tmp_path, monkeypatch):
    """Writes a file for each keyword, and returns their folder."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    (folder := tmp_path / "dags").mkdir()

    def write(**files):
        for name, text in files.items():
            (folder / f"{name}.py").write_text(HEAD + dedent(text))
        return folder

    return write


def check(folder, known=None):
    return mistakes(parsing.read(folder, known), known)


def unchecked(folder, known=None):
    """As text, and only if there is no finding."""
    results = list(examine(parsing.read(folder, known), known or Known()))
    assert [each for each in results if not isinstance(each, Unchecked)] == []
    return "\n".join(map(str, results))


def database(pools=("default_pool",), first_runs=(), succeeded=(), connections=(), **more):
    facts = DatabaseFacts(frozenset(pools), dict(first_runs), frozenset(succeeded), frozenset(connections))
    return Known(facts, **more)


def command(*args, **variables):
    """In a process of its own, and by default with a database that cannot be opened."""
    environment = os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "sqlite:////nonexistent/airflow.db"} | variables
    arguments = [sys.executable, "-m", "stackops.check", *map(str, args)]
    return subprocess.run(arguments, capture_output=True, text=True, env=environment)
