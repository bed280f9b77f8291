"""The stack as it starts."""

import json

import pytest

from support.waiting import wait_until


def test_smoke_passes(stack):
    assert json.loads(stack.cli("smoke", "--json").stdout) == {
        "passed": [
            "every service is healthy",
            "a task went through Redis and a worker",
            "a deferred task resumed",
            "the task's log can be read through the API",
        ],
        "failure": None,
    }


@pytest.mark.disruptive
def test_smoke_and_status_name_a_stopped_service(stack):
    for service in ("airflow-triggerer", "airflow-worker", "redis"):
        stack.compose("kill", service)
        try:
            smoke, status = stack.cli("smoke", check=False), stack.cli("status", check=False)
        finally:
            stack.restart(service)
        assert (smoke.returncode, status.returncode) == (1, 1)
        assert smoke.stdout.startswith(f"FAILED  {service} is stopped")
    stack.cli("smoke")


def test_airflows_own_commands_work(stack):
    listed = stack.compose("run", "--rm", "-T", "airflow-cli", "airflow", "dags", "list").stdout
    assert "smoke" in listed
    days = ("--from-date", "2004-01-01", "--to-date", "2004-01-02")
    stack.compose("exec", "-T", "airflow-scheduler", "airflow", "backfill", "create", "--dag-id", "plain_days", *days)
    stack.wait_for_day("plain_days", "2004-01-02")


def test_a_dag_file_of_any_name_loads_and_an_edited_helper_is_picked_up(stack):
    helper = stack.dags / "my_helper.py"
    helper.write_text("from airflow.sdk import DAG\n\ndef build():\n    return DAG('any_name', description='one')\n")
    (stack.dags / "etl.py").write_text("from my_helper import build\n\npipeline = build()\n")
    stack.wait_for_dag("any_name")
    helper.write_text(helper.read_text().replace("'one'", "'another'"))
    wait_until(lambda: stack.api.get("/dags/any_name")["description"] == "another", "the edit", timeout=100)


def test_sql_prints_csv_and_fails_with_postgres_message(stack):
    assert stack.cli("sql", "SELECT 'a,\"b' AS text, NULL AS none").stdout == 'text,none\n"a,""b",\n'
    failed = stack.cli("sql", "SELECT * FROM nowhere", check=False)
    assert failed.returncode == 1
    assert 'relation "nowhere" does not exist' in failed.stderr


def test_check_passes_on_the_deployment_but_for_the_tests_own_mistakes(stack):
    checked = stack.cli("check", check=False)
    assert checked.returncode == 1
    assert "There is no DAG 'prats'" in checked.stdout
