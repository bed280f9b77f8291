"""The one real stack that the tests share."""

import os
import shutil
from pathlib import Path

import pytest

from support.deployment import Deployment
from support.isolation import ROOT

SETTINGS = {
    "SALES_CLOSED_DAYS": "Sat",
    "INTAKE_SETTLE_TIME": "1",
    "INTAKE_RETRY_DELAY": "10",
    "INTAKE_POLL_INTERVAL": "3",
    "INTAKE_WATCH_INTERVAL": "3",
    "DATABRICKS_CLUSTER_START_SECONDS": "1",
    "ALERT_SMTP_HOST": "alert-sink",
    "ALERT_SMTP_PORT": "2525",
    "ALERT_SMTP_SECURITY": "none",
    "ALERT_EMAIL_TO": "oncall@example.com",
    "ALERT_WEBHOOK_URL": "http://alert-sink:8025/hook",
}


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    """With KEEP_TEST_STACK=FOLDER it is made there, left running, and used again by the next test run."""
    kept = os.environ.get("KEEP_TEST_STACK")
    root = Path(kept) if kept else tmp_path_factory.mktemp("stack")
    deployment = Deployment(root, **SETTINGS)
    shutil.copy(ROOT / "tests/stack/compose.yml", root / "docker-compose.override.yml")
    shutil.copy(ROOT / "tests/stack/alert_sink.py", root)
    shutil.copytree(
        ROOT / "tests/stack/dags",
        root / "dags/tests",
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    try:
        if not all(fine for *_, fine in deployment.control.states()):
            deployment.cli("up", timeout=1800)
        yield deployment
    finally:
        if not kept:
            deployment.destroy()
