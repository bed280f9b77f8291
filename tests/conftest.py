"""Shuts out the user's settings, gives Airflow a temporary home, and sorts the tests by what they need."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime

import pytest

from support.isolation import ROOT, without_settings

HOME = tempfile.mkdtemp(prefix="airflow-stack-test-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

for name in os.environ.keys() - without_settings(os.environ).keys():
    del os.environ[name]
os.environ.update(
    AIRFLOW_HOME=HOME,
    AIRFLOW__CORE__DAGS_FOLDER=str(ROOT / "dags"),
    AIRFLOW__CORE__PLUGINS_FOLDER=str(ROOT / "plugins"),
    AIRFLOW__CORE__LOAD_EXAMPLES="false",
    AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE="false",
    STACK_FIRST_START=str(datetime.now(UTC).date()),
    STACK_DATA_DIR=f"{HOME}/data",
    PYTHONPATH=os.pathsep.join([str(ROOT / "src"), str(ROOT / "config")]),
)

FIXTURES = ("postgres", "metadata", "pipelines", "sftp", "s3", "workspace", "twins", "stack")
pytest_plugins = [f"support.{name}" for name in FIXTURES] + ["stackops.run.fixtures"]

SERVER_FIXTURES = {"postgres", "sftp_server", "workspace", "s3_server"}


def turn(item):
    """Cheap tests first. Those with a stack of their own end before the shared one starts."""
    marks = {mark.name for mark in item.iter_markers()}
    return (
        "stack" in item.fixturenames,
        "stack" in marks,
        "servers" in marks,
        "disruptive" in marks,
        "first" not in marks,
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "stack" in item.fixturenames:
            item.add_marker(pytest.mark.stack)
        elif SERVER_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.servers)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session):
    session.items.sort(key=turn)


@pytest.fixture(scope="session")
def airflow_db():
    """A SQLite metadata database, for `dag.test()`."""
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
