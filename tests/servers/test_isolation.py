"""The tests cannot reach the user's stack, backups or outside systems."""

import json
import os
import subprocess
import sys

import pytest

from support.isolation import ROOT, copy_deployment

pytestmark = pytest.mark.servers

ELSEWHERE = {
    "COMPOSE_PROJECT_NAME": "elsewhere",
    "IMAGE_PREFIX": "elsewhere",
    "AIRFLOW_PORT": "1",
    "BACKUP_DIR": "/elsewhere",
    "WAREHOUSE_URL": "postgresql://user@elsewhere.invalid/warehouse",
    "SFTP_HOST": "elsewhere.invalid",
    "DATABRICKS_HOST": "elsewhere.invalid",
    "ALERT_WEBHOOK_URL": "https://elsewhere.invalid/",
    "AIRFLOW_CONN_WAREHOUSE": "postgresql://elsewhere.invalid/warehouse",
}
# What a test run does to get its stack, short of starting it.
DESCRIBE = """
import json, os, pathlib, sys
import conftest
from support.deployment import Deployment
deployment = Deployment(sys.argv[2], source=pathlib.Path(sys.argv[1]))
print(json.dumps([deployment.compose("config").stdout, dict(os.environ), deployment.control.project]))
"""


def test_a_users_env_file_environment_override_and_dags_are_all_ignored(tmp_path):
    checkout, test_stack = tmp_path / "checkout", tmp_path / "test-stack"
    copy_deployment(checkout)
    (checkout / ".env").write_text("".join(f"{name}={value}\n" for name, value in ELSEWHERE.items()))
    (checkout / "docker-compose.override.yml").write_text("volumes: {postgres-data: {name: elsewhere}}\n")
    (checkout / "dags/own.py").write_text("")
    environment = os.environ | ELSEWHERE | {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/src", "COMPOSE_FILE": "elsewhere.yml"}

    described = subprocess.run(
        [sys.executable, "-c", DESCRIBE, checkout, test_stack],
        env=environment,
        cwd=checkout,
        capture_output=True,
        text=True,
    )

    assert described.returncode == 0, described.stderr
    configuration, _, project = json.loads(described.stdout)
    assert "elsewhere" not in described.stdout
    assert project.startswith("stack-test-")
    assert f"{test_stack}/backups" in configuration
    assert str(checkout) not in configuration
    assert not (test_stack / "dags/own.py").exists()
