"""Gives Airflow a temporary home, and sorts the tests into tiers by what they need."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HOME = tempfile.mkdtemp(prefix="airflow-stack-test-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)

os.environ.update(
    AIRFLOW_HOME=HOME,
    AIRFLOW__CORE__DAGS_FOLDER=str(ROOT / "dags"),
    AIRFLOW__CORE__PLUGINS_FOLDER=str(ROOT / "plugins"),
    AIRFLOW__CORE__LOAD_EXAMPLES="false",
    AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE="false",
    STACK_DATA_DIR=f"{HOME}/data",
    PYTHONPATH=os.pathsep.join([str(ROOT / "plugins"), str(ROOT / "config")]),
)

pytest_plugins = [
    f"support.{name}"
    for name in ("postgres", "sftp", "workspace", "twins", "stack")
    if (ROOT / f"tests/support/{name}.py").exists()
]

SERVER_FIXTURES = {"postgres", "sftp_server", "workspace"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "stack" in item.fixturenames:
            item.add_marker(pytest.mark.stack)
        elif SERVER_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.servers)


@pytest.fixture(scope="session")
def airflow_db():
    """A SQLite metadata database, for `dag.test()`."""
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
