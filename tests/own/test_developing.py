"""docs/developing.md word for word, in a deployment that has never started. Then it starts, and stops again."""

import json
import re
import sys
from datetime import UTC, datetime, timedelta

import pytest

from stackctl import docker
from support.deployment import Deployment
from support.installing import run
from support.isolation import ROOT
from support.lean import keep_few_samples

pytestmark = [pytest.mark.long, pytest.mark.stack]
BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/developing.md").read_text())
PLAIN_TEST = """
import os
from airflow.sdk import Connection

def test_plain():
    assert "http://live" not in os.environ.values()
    assert Connection.get("crm").host == "sandbox"
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("developing")
    run(sys.executable, ROOT / "scripts/stack", "init", folder / "pipelines", cwd=folder)
    deployment = Deployment(folder / "pipelines", source=None, INTAKE_SETTLE_TIME="1", DATABRICKS_STANDIN="0")
    keep_few_samples(deployment)
    try:
        yield deployment
    finally:
        deployment.destroy()


def states(own):
    return {each.service: each.up for each in own.control.containers()}


def test_the_page(own):
    printed = []
    for language, text in BLOCKS:
        if language == "text":
            assert printed[-1].endswith(text), printed[-1]
        elif language != "sh":
            (path := own.root / text.split()[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        elif "stack venv" not in text:  # tests/own/test_editor.py
            printed.append(run("sh", "-ec", text, cwd=own.root).stdout)
            assert states(own) == {}
    assert "(Pdb) 280\n" in printed[2], printed[2]
    assert "1 passed" in printed[3], printed[3]
    assert own.control.project not in docker.run("network", "ls").stdout


def test_a_tests_own_code_gets_no_connection_of_production(own):
    own.write_settings(own.settings() | {"AIRFLOW_CONN_CRM": "http://live", "AIRFLOW_CONN_CRM_TEST": "http://sandbox"})
    (own.root / "tests/test_plain.py").write_text(PLAIN_TEST)
    printed = own.cli("test", "-k", "plain or every_dag").stdout
    assert "2 passed" in printed, printed


def test_the_stand_in_starts_when_the_dag_connects_to_it(own):
    printed = own.cli("run", "sales").stdout
    assert "Starting the stand-in sftp" in printed
    assert printed.endswith(f"sales {datetime.now(UTC).date() - timedelta(days=1)} succeeded.\n")
    assert states(own) == {}


def test_a_migration_can_be_renamed_until_the_first_start_which_is_still_to_come(own):
    migration = own.dags / "visits/migrations/300_visits.sql"
    migration.rename(migration.with_name("301_visits.sql"))
    before = datetime.now(UTC).timestamp()
    own.cli("up", timeout=1800)
    first_start = json.loads(own.exec("airflow-scheduler", "cat", "/run/secrets/airflow/first_start").stdout)
    assert first_start["at"] >= before
    assert "provisional" not in first_start
    assert own.sql("SELECT * FROM visits") == own.sql("SELECT * FROM visits", "warehouse_test") == []


def test_a_breakpoint_beside_the_running_stack_leaves_productions_tables_alone(own):
    before = states(own)
    printed = own.cli("run", "visits", "--date", "2024-02-28", "--pdb", input="p visitors\nc\n").stdout
    assert "(Pdb) 280\n" in printed
    assert own.sql("SELECT visitors FROM visits", "warehouse_test") == [{"visitors": "280"}]
    assert own.sql("SELECT * FROM visits") == []
    assert own.sql("SELECT * FROM dag_run WHERE dag_id LIKE 'visits%'", "airflow") == []
    assert states(own) == before


def test_production_passes_the_breakpoint(own):
    assert own.finish("visits", own.trigger("visits", "2024-02-27")) == "success"


def test_a_stopped_stack_keeps_its_containers_and_lends_its_variables(own):
    own.api.post("/variables", {"key": "visitors_per_day", "value": "3"})
    docker.run("stop", "--time=5", *(each.id for each in own.control.containers()))
    before = own.control.containers()
    assert "returned 30\n" in own.cli("run", "visits", "--date", "2024-01-10").stdout
    assert own.control.containers() == before
