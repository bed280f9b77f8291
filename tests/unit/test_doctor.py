"""The doctor's findings that need no stack."""

import os
import re
import shutil
import subprocess
import sys
import time

import pytest

from stackctl import machine
from stackctl.commands import doctor
from stackctl.doctor import backups, env_file
from stackctl.stack import Stack
from support.isolation import ROOT, without_settings


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in set(os.environ) - set(without_settings(os.environ)):
        monkeypatch.delenv(name)
    shutil.copy(ROOT / ".env.example", tmp_path)
    return tmp_path


def problems(root, text):
    (root / ".env").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [f"{each.what} {each.fix}" for each in env_file.check(root) if each.fix]


def test_the_defaults_are_well_formed(root):
    shutil.copy(ROOT / "docker-compose.yml", root)
    defaults = re.findall(r"(?m)^# ([A-Z_]+=.*)", (root / ".env.example").read_text())
    assert defaults
    assert problems(root, "\n".join(defaults)) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("AIRFLOW_PROT=8081", "Did you mean AIRFLOW_PORT?"),
        ("warehouse_url=x", "Did you mean WAREHOUSE_URL?"),
        ("STACK_TIME_ZONE=UTC", "Did you mean STACK_TIMEZONE?"),
        ("PYTHONPATH=/x", "keeps this name"),
        ("AIRFLOW_CONN_WAREHOUSE=x", "WAREHOUSE_URL"),
        ("TOKEN='open", "Line 1"),
        ("AIRFLOW__CORE__PARALLELISM=4", "config/airflow.env"),
        ("\nWORKER_SLOTS 4", "Line 2"),
        ("WORKER_SLOTS=many", "whole number"),
        ("AIRFLOW_PORT=80800", "a port"),
        ("STACK_TIMEZONE=Europe/Londn", "time zone"),
        ("BACKUP_AT=3am", "time of day"),
        ("INTAKE_WAIT_TIMEOUT=1h", "seconds"),
        ("DATABRICKS_HOST=example.com", "DATABRICKS_TOKEN"),
        ("AIRFLOW_PORT=8081".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_mistake_in_the_settings_comes_with_its_fix(root, text, expected):
    (found,) = problems(root, text)
    assert expected in found


def test_p7_an_old_name_of_a_zone_passes_on_a_machine_that_lacks_those(tmp_path):
    code = "from stackkit import settings; print(settings.mistakes({'STACK_TIMEZONE': 'Asia/Calcutta'}))"
    environment = os.environ | {"PYTHONTZPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-S", "-c", code], env=environment, text=True) == "[]\n"


def test_no_value_is_shown(root):
    found = problems(root, "WAREHOUSE_URL=mysql://me:hunter2@db/x\nADMIN_PASWORD=hunter2\nhunter2")
    assert len(found) == 3
    assert "hunter2" not in str(found)


def test_a_users_own_variable_is_no_mistake(root):
    own = "AIRFLOW_CONN_CRM AIRFLOW_VAR_X CRM_REGION AWS_ACCESS_KEY_ID SMTP_HOST WAREHOUSE_USER DB_PASSWORD AIRFLOW_ENV"
    assert problems(root, "".join(f"{name}=x\n" for name in own.split())) == []


@pytest.mark.parametrize(
    ("file", "text"), [("docker-compose.override.yml", "x-own: ${SFTP_HOST2:-b}"), ("dags/a.py", "env['SFTP_HOST2']")]
)
def test_a_name_near_a_settings_is_no_mistake_if_the_deployment_uses_it(root, file, text):
    assert problems(root, "SFTP_HOST2=a")
    (root / "dags").mkdir()
    (root / file).write_text(text)
    assert problems(root, "SFTP_HOST2=a") == []


@pytest.mark.parametrize(
    ("backup_hours", "stack_hours", "keep", "fine"),
    [
        (3, 99, "7", True),
        (30, 99, "7", False),
        (None, 99, "7", False),
        (None, 2, "7", True),
        (30, 99, "0", True),
    ],
)
def test_the_age_of_the_last_backup(root, monkeypatch, backup_hours, stack_hours, keep, fine):
    monkeypatch.setattr(backups, "_first_start", lambda _: time.time() - stack_hours * 3600)
    (root / "backups").mkdir()
    if backup_hours:
        (backup := root / "backups/nightly.tar").touch()
        os.utime(backup, (0, time.time() - backup_hours * 3600))
    (finding,) = backups.age(Stack(root, {"BACKUP_KEEP": keep}))
    assert (not finding.fix) == fine


def test_a_machine_without_docker_is_a_finding(root, monkeypatch):
    monkeypatch.setenv("PATH", str(root))
    (problem,) = [each for each in doctor.examine(Stack(root)) if each.fix]
    assert "Docker is not installed" in problem.what


@pytest.mark.parametrize(
    ("compose", "engine", "reported"),
    [("1.29.2", "26.0.0", True), ("1.29.2", "25.0.5", False), ("2.39.2", "28.1.1", False)],
)
def test_compose_1_on_a_new_engine_is_reported_and_may_still_start(compose, engine, reported):
    finding = machine.compose_version(compose, engine)
    assert (bool(finding.fix), finding.fatal) == (reported, False)
