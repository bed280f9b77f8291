"""What .env holds besides the stack's settings, from the file to a task's environment."""

import json
import os
import subprocess
import sys
from io import StringIO
from pathlib import Path
from unittest.mock import patch
from urllib.request import proxy_bypass_environment

import pytest
from dotenv import dotenv_values
from hypothesis import given, settings
from hypothesis import strategies as st

from stackctl import dotenv
from stackctl.stack import Stack
from stackkit.settings import ALL, SettingError, env_file
from stackops import variables
from stackops.errors import Problem
from stackops.secrets import own_variables
from stackops.secrets.shares import shares
from stackops.secrets.vault import Vault

NOWHERE = Path(os.devnull)


def written(root, text):
    (root / ".env").write_text(text)
    return root


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("X=a b # note", "a b"),
        ("export X = pa$$w0rd#1", "pa$$w0rd#1"),
        ("X=", ""),
        ("X=a\r\nY=b\r\n", "a"),
        ('X={"a": "b", "c": [1]}', '{"a": "b", "c": [1]}'),
        ("X='a ${B} \\n \"c\" # d'", 'a ${B} \\n "c" # d'),
        ("X='it\\'s'", "it's"),
        ("X='C:\\'\nY='b'", "C:\\"),
        ('X="a\\nb \\"c\\" \\${B} \\d"', 'a\nb "c" ${B} \\d'),
        ("X='-----BEGIN\nY=inside\n-----END'\n", "-----BEGIN\nY=inside\n-----END"),
        ('A=1\nX="${A}/${B:-two}"', "1/two"),
        ("X=first\nX=last", "last"),
    ],
)
def test_how_a_value_is_read(tmp_path, text, value):
    assert dotenv.for_tasks(written(tmp_path, text))["X"] == value


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(st.sampled_from("ab '\"\\$#{}\n\r\t=é")))
def test_what_is_written_is_read_back(value):
    text = f'{env_file.line("X", value)}\nY="it\'s"\n'
    assert env_file.parse(text) == env_file.EnvFile({"X": value, "Y": "it's"})
    assert dotenv_values(stream=StringIO(text), interpolate=False)["Y"] == "it's"  # Compose 1's parser.


def test_remembering_replaces_a_line_or_adds_one(tmp_path):
    path = written(tmp_path, "# Mine\nCOMPOSE_PROFILES=tls,metrics\nKEY='a\nb'\n") / ".env"
    dotenv.remember(tmp_path, {"COMPOSE_PROFILES": "tls", "NEW": "a #b"}, "Why.")
    assert path.read_text() == "# Mine\nCOMPOSE_PROFILES=tls\nKEY='a\nb'\n\n# Why.\nNEW='a #b'\n"


def test_no_setting_of_the_stack_or_its_tools_reaches_a_task(tmp_path):
    theirs = [*ALL, "COMPOSE_FILE", "DOCKER_HOST", "AIRFLOW__CORE__FERNET_KEY", "STACK_SERVICE", "PATH"]
    ours = {"AIRFLOW_CONN_CRM": "x", "AIRFLOW_VAR_my-key": "x", "CRM_REGION": "x"}
    assert dotenv.for_tasks(written(tmp_path, "".join(f"{name}=x\n" for name in (*theirs, *ours)))) == ours


def test_what_a_compose_file_reads_goes_only_where_that_file_sends_it(tmp_path):
    override = "# As ${CRM_REGION}\nx: [$GRAFANA_PASSWORD, '${AIRFLOW_CONN_CRM}', '${DATA}']\n"
    (tmp_path / "docker-compose.override.yml").write_text(override)
    written(tmp_path, "GRAFANA_PASSWORD=a\nCRM_REGION=b\nAIRFLOW_CONN_CRM=c\nDATA=${HOME}/data\n")
    own = own_variables.read(tmp_path, NOWHERE)
    assert (own.for_tasks, own.for_compose["GRAFANA_PASSWORD"]) == ({"CRM_REGION": "b", "AIRFLOW_CONN_CRM": "c"}, "a")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A=1\nTOKEN='hunter2", "TOKEN in .env has quotes that do not match, on line 2"),
        ("PGPASSWORD=hunter2\nPGSSLMODE=require", "PGSSLMODE in .env would also change"),
        ("TOKEN=a${hunter2}", "TOKEN in .env uses a"),
        ("AIRFLOW_CONN_WAREHOUSE_TEST=postgres://a:hunter2@production/db", "WAREHOUSE_URL"),
    ],
)
def test_what_could_not_arrive_as_meant_is_refused(tmp_path, text, expected):
    with pytest.raises(SettingError, match=expected) as refusal:
        dotenv.for_tasks(written(tmp_path, text))
    assert "hunter2" not in str(refusal.value)


def test_no_file_and_a_linked_one(tmp_path):
    assert own_variables.read(tmp_path, NOWHERE).for_tasks == {}
    assert "ENV_FILE" not in Stack(tmp_path).settings
    (tmp_path / ".env").symlink_to(real := tmp_path / "real")
    with pytest.raises(Problem, match="ENV_FILE"):
        own_variables.read(tmp_path, NOWHERE)
    real.write_text("X=1")
    assert Stack(tmp_path).settings["ENV_FILE"] == str(real)
    assert own_variables.read(tmp_path / "seen-from-a-container", real).for_tasks == {"X": "1"}


def test_only_airflows_services_get_them_and_a_remote_worker_no_connection(tmp_path):
    vault = Vault()
    vault.apply({}, own_variables.read(written(tmp_path, "AIRFLOW_CONN_CRM=hunter2\nREGION=eu"), NOWHERE))
    vault.save(tmp_path / "vault.json")
    vault = Vault.load(tmp_path / "vault.json")
    holders = {volume for volume, files in shares(vault).items() if "hunter2" in json.dumps(files)}
    assert holders == {"control", "runtime", "worker"}
    assert own_variables.remote_share(vault) == {"variables.json": '{"REGION": "eu"}'}


def test_the_first_process_loads_them_and_its_children_only_inherit(tmp_path):
    (file := tmp_path / "variables.json").write_text('{"A": "file", "B": "file", "GONE": "file"}')
    load = "import os, stackops.variables; stackops.variables.load(); "
    child = load + "print(*map(os.environ.get, ('A', 'B', 'GONE')))"
    parent = (
        load + f"import subprocess, sys; os.environ.pop('GONE', 0); subprocess.run([sys.executable, '-c', {child!r}])"
    )

    def seen(**environment):
        environment = os.environ | {"STACK_VARIABLES_FILE": str(file), "B": "container"} | environment
        return subprocess.check_output([sys.executable, "-c", parent], env=environment, text=True).split()

    assert seen() == ["file", "container", "None"]
    assert seen(STACK_VARIABLES="{}") == ["None", "container", "None"]


def test_a_proxy_for_the_outside_is_not_used_within_the_stack():
    with patch.dict(os.environ, {"STACK_VARIABLES": '{"HTTP_PROXY": "http://proxy", "NO_PROXY": "crm"}'}, clear=True):
        variables.load()
        direct = [host for host in ("airflow-apiserver:8080", "crm", "example.com") if proxy_bypass_environment(host)]
    assert direct == ["airflow-apiserver:8080", "crm"]
