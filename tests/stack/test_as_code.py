"""An Astro project's files, variables from .env, logs in S3 and a read-only login. The services restart twice."""

import json
import shutil

import psycopg
import pytest

from stackctl import docker, dotenv, runs
from support.deployment import free_port
from support.s3 import s3_beside
from support.waiting import wait_until

pytestmark = [pytest.mark.long, pytest.mark.disruptive]

SECRET = 'it\'s "hunter2" #$x\\'
DECLARED = """
airflow:
  connections:
    - {conn_id: declared, conn_type: generic, conn_login: ada, conn_password: "${DECLARED_PASSWORD}"}
  variables:
    - {variable_name: declared, variable_value: first}
  pools:
    - {pool_name: declared, pool_slot: 2}
"""
DAG = """
import os
import subprocess
import sys
from pathlib import Path

from airflow.sdk import DAG, Connection, Variable, task
from include.astro_helper import NAME

import stackkit

REGION = os.environ["OWN_REGION"]
CHILD = "import os; print(os.environ.get('AIRFLOW_CONN_SHOP'), os.environ.get('AIRFLOW_CONN_LONELY'))"


@task
def shop():
    child = subprocess.check_output([sys.executable, "-c", CHILD], text=True).strip()
    return [Connection.get("shop").host, child]


@task(pool="declared")
def look():
    places = ["/usr/local/airflow/include", os.environ["AIRFLOW_HOME"] + "/include", "include"]
    return {
        "files": [Path(place, "query.sql").read_text() for place in places],
        "own": [REGION, Variable.get("currency"), Variable.get("declared")],
        "agree": Connection.get("declared").password == os.environ["DECLARED_PASSWORD"] == SECRET,
        "names": sorted(os.environ),
    }


with DAG("astro", description=NAME):
    look()

with DAG("from_env") as dag:
    shop()

stackkit.create_test_dag(dag)
"""
EARLY = """
import os

from airflow.sdk import DAG, task

import stackkit

URL = os.environ["AIRFLOW_CONN_SHOP"]

with DAG("early_env") as dag:
    task(task_id="use")(lambda: print(URL))()

stackkit.create_test_dag(dag)
"""


def started(stack):
    containers = [each.id for each in stack.control.containers() if each.up]
    return sorted(docker.run("inspect", "--format={{.Id}} {{.State.StartedAt}}", *containers).stdout.splitlines())


def result(stack, dag_id, task_id):
    run_id = stack.trigger(dag_id)
    assert stack.finish(dag_id, run_id) == "success", stack.log(dag_id, run_id, task_id)
    path = f"{runs.run_path(dag_id, run_id)}/taskInstances/{task_id}/xcomEntries/return_value"
    return stack.api.get(path, deserialize=True, stringify=False)["value"]


@pytest.fixture(scope="module")
def s3(stack):
    """The S3 server of a stack that has all of it."""
    files = {
        stack.root / "config/airflow_settings.yaml": DECLARED,
        stack.root / "include/astro_helper.py": "NAME = 'first'\n",
        stack.root / "include/query.sql": "SELECT 1",
    }
    before = (stack.root / ".env").read_bytes()
    with s3_beside(stack) as server:
        login = f"s3+http://{server.access_key}:{server.secret_key}@"
        variables = {
            "DECLARED_PASSWORD": SECRET,
            "OWN_REGION": "eu west",
            "AIRFLOW_VAR_CURRENCY": "EUR",
            "AIRFLOW_CONN_SHOP": "generic://production",
            "AIRFLOW_CONN_SHOP_TEST": "generic://scratch",
            "AIRFLOW_CONN_LONELY": "generic://production",
            "LOGS_REMOTE": f"{server.inside_url.replace('http://', login)}/{server.bucket}/logs",
        }
        try:
            for path, text in files.items():
                path.write_text(text)
            dotenv.remember(stack.root, variables, "For a test.")
            assert "added the connection declared" in stack.cli("up", "--no-build").stdout
            stack.forget_login()
            (stack.dags / "astro").mkdir()
            (stack.dags / "astro/astro.py").write_text(f"SECRET = {SECRET!r}\n{DAG}")
            (stack.dags / "astro/early.py").write_text(EARLY)
            yield server
        finally:
            shutil.rmtree(stack.dags / "astro", ignore_errors=True)
            for path in files:
                path.unlink(missing_ok=True)
            (stack.root / ".env").write_bytes(before)
            stack.start()
    assert stack.sql("SELECT 1 FROM connection WHERE conn_id = 'declared'", "airflow") == []


def test_a_task_gets_what_is_declared_included_or_in_env_but_no_setting(stack, s3):
    seen = result(stack, "astro", "look")
    names = seen.pop("names")
    assert seen == {"files": ["SELECT 1"] * 3, "own": ["eu west", "EUR", "first"], "agree": True}
    assert {"LOGS_REMOTE", "ALERT_WEBHOOK_URL", "COMPOSE_PROJECT_NAME"} & set(names) == set()


@pytest.mark.parametrize("service", ["airflow-keeper", "airflow-triggerer"])
def test_the_other_services_get_the_variables_too(stack, s3, service):
    code = "import os; print(os.environ['AIRFLOW_CONN_SHOP'])"
    assert stack.exec(service, "python", "-c", code).stdout == "generic://production\n"


def test_a_twin_is_cut_off_from_a_connection_in_env(stack, s3):
    assert result(stack, "from_env", "shop") == ["production", "generic://production generic://production"]
    assert result(stack, "from_env_test", "shop") == ["scratch", "generic://scratch None"]
    run_id = stack.trigger("early_env_test")
    assert stack.finish("early_env_test", run_id) == "failed"
    assert "reads the connection 'shop' while the file is parsed" in stack.log("early_env_test", run_id, "use")


def test_an_edit_in_include_is_picked_up(stack, s3):
    stack.wait_for_dag("astro")
    (stack.root / "include/astro_helper.py").write_text("NAME = 'the second'\n")
    wait_until(lambda: stack.api.get("/dags/astro")["description"] == "the second", "the new description", 120)


def test_a_command_sees_a_variable_before_the_next_start(stack, s3):
    before = (stack.root / ".env").read_bytes()
    try:
        dotenv.remember(stack.root, {"BRAND_NEW": SECRET}, "For a test.")
        assert (
            stack.control.run_cli("python", "-c", "import os; print(os.environ['BRAND_NEW'])").stdout == f"{SECRET}\n"
        )
    finally:
        (stack.root / ".env").write_bytes(before)


def test_a_change_to_the_file_is_refused_or_applied_and_restarts_nothing(stack, s3):
    file, before = stack.root / "config/airflow_settings.yaml", started(stack)
    stack.api.post("/variables", {"key": "from_the_ui", "value": "kept"})
    try:
        for old, new, cause in [
            ("DECLARED_PASSWORD", "MISSING", "it needs MISSING"),
            ("variable_name: declared", "variable_name: from_the_ui", "was made in Airflow"),
        ]:
            file.write_text(DECLARED.replace(old, new))
            done = stack.cli("up", "--no-build", check=False)
            assert done.returncode == 1 and cause in done.stderr and "hunter2" not in done.stdout + done.stderr, done

        file.write_text(DECLARED.replace("first", "second"))
        stack.compose("up", "--detach", "--no-build")
        wait_until(lambda: stack.api.get("/variables/declared")["value"] == "second", "plain Compose to apply it")
        assert stack.api.get("/variables/from_the_ui")["value"] == "kept"
        assert set(started(stack)) >= set(before)
    finally:
        file.write_text(DECLARED)
        stack.sql("DELETE FROM variable WHERE key = 'from_the_ui'", "airflow")


def test_a_log_is_read_from_s3_once_it_is_gone_here(stack, s3):
    run_id = stack.trigger("from_env")
    assert stack.finish("from_env", run_id) == "success"
    path = f"logs/dag_id=from_env/run_id={run_id}/task_id=shop/attempt=1.log"

    def copied():
        return s3.client.list_objects_v2(Bucket=s3.bucket, Prefix=path)["KeyCount"] and b"Returned" in s3.read(path)

    wait_until(copied, lambda: stack.service_log("airflow-keeper")[-2000:], 180, interval=2)
    stack.exec("airflow-worker", "rm", path)
    log = stack.log("from_env", run_id, "shop")
    assert "Returned value" in log and s3.bucket in log, log
    worker = stack.exec("airflow-worker", "sh", "-c", "env; cat /run/secrets/*/*").stdout
    everything = log + worker + stack.service_log("airflow-keeper") + stack.service_log("airflow-apiserver")
    assert s3.secret_key not in everything


def test_a_read_only_login_from_first_use_to_revoking(stack, s3):
    def ask(url, statement):
        with psycopg.connect(url, autocommit=True, connect_timeout=30) as connection:
            return connection.execute(statement).fetchall()

    before, port = started(stack), free_port()
    taken = stack.cli("warehouse-login", "--port", stack.settings()["AIRFLOW_PORT"], check=False, timeout=1800)
    assert "could not be opened" in taken.stderr and "READER_PORT" not in stack.settings(), taken
    login = json.loads(stack.cli("warehouse-login", "--port", port, "--json").stdout)
    try:
        assert (login["host"], login["port"]) == ("127.0.0.1", port)
        stack.sql("CREATE TABLE made_later AS SELECT 7")
        assert ask(login["url"], "SELECT * FROM made_later") == [(7,)]
        with pytest.raises(psycopg.Error, match=r"read-only|permission denied"):
            ask(login["url"], "DELETE FROM made_later RETURNING 1")
        with pytest.raises(psycopg.OperationalError):
            ask(f"postgresql://warehouse:{stack.secret('warehouse_password')}@127.0.0.1:{port}/warehouse", "SELECT 1")

        second = json.loads(stack.cli("warehouse-login", "second", "--json").stdout)
        assert ask(second["url"], "SELECT current_user") == [("second",)]
        stack.cli("warehouse-login", "second", "--revoke")
        with pytest.raises(psycopg.OperationalError):
            ask(second["url"], "SELECT 1")

        stack.cli("up", "--no-build")
        assert json.loads(stack.cli("warehouse-login", "--json").stdout) == login
        assert ask(login["url"], "SELECT * FROM made_later") == [(7,)]
    finally:
        stack.sql("DROP TABLE IF EXISTS made_later")
        stack.cli("warehouse-login", "--revoke")
    assert started(stack) == before
    assert "readers" not in stack.control.services
