"""`stack check` through a container, where Graphviz is and the stack's servers can be asked."""

import json
import os
import shutil

import pytest

from support.deployment import Deployment


def test_it_draws_a_dag_into_a_file_of_the_users_own(stack, tmp_path):
    file = tmp_path / "smoke.png"
    # The tests' own DAGs may hold mistakes on purpose, so the exit code says nothing here.
    done = stack.cli("check", "--image", "smoke", "-o", file, check=False)
    assert f"Wrote {file}." in done.stdout, done.stderr
    image = file.read_bytes()
    assert image.startswith(b"\x89PNG\r\n\x1a\n") and b"IEND" in image[-12:]
    assert file.stat().st_uid == os.getuid()


WRONG = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as SQL
from airflow.sdk import DAG, Variable
from stackkit import Column, Source, daily

Variable.get("checked_at_the_top")
with DAG("checked", **daily(first_day="2200-01-01"), is_paused_upon_creation=True):
    SQL(task_id="right", conn_id="warehouse", sql="SELECT 1", queue="heavy")
    SQL(task_id="early", conn_id="warehouse", sql="SELECT 1", queue="to_come")
    SQL(task_id="wrong", conn_id="warehose", sql="gone.sql", pool="no_pool", queue="no_queue")
    Source("checked", "/checked_%Y-%m-%d.csv", [Column("A", "amont")], table="checked", partition="day").load()
"""


def add_wrong_pipeline(deployment):
    (folder := deployment.dags / "checked/migrations").mkdir(parents=True)
    (folder / "900_checked.sql").write_text("CREATE TABLE checked (day date, amount text)")
    (folder.parent / "checked_dag.py").write_text(WRONG)


def result_of(deployment, *options):
    done = deployment.cli("check", "--json", *options, check=False)
    assert done.stdout.startswith("{"), done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.long
def test_on_a_running_stack_it_leaves_nothing_unchecked(stack):
    stack.api.post("/variables", {"key": "checked_at_the_top", "value": "yes"})
    add_wrong_pipeline(stack)
    try:
        result = result_of(stack, "--queues=to_come")
    finally:
        shutil.rmtree(stack.dags / "checked")
        stack.api.request("DELETE", "/variables/checked_at_the_top")
    found = [(each["kind"], each["task"]) for each in result["findings"] if "checked" in each["file"]]
    kinds = ("template", "connection", "pool", "queue")
    assert found == [*((kind, "wrong") for kind in kinds), ("source", "load")], result["findings"]
    assert [each for each in result["findings"] if each["file"].startswith("dags/samples")] == []
    assert result["unchecked"] == []
    assert stack.sql("SELECT 1 FROM pg_tables WHERE tablename = 'checked'", "warehouse_test") == []


@pytest.mark.long
def test_with_no_stack_it_blames_no_file_and_takes_a_variable_from_env(stack, tmp_path):
    new = Deployment(tmp_path / "new")  # It uses the images of `stack`.
    try:
        add_wrong_pipeline(new)
        result = result_of(new)
        assert result["findings"] == []
        assert "dags/checked/checked_dag.py" in [each["file"] for each in result["unchecked"]]

        new.write_settings(new.settings() | {"AIRFLOW_VAR_CHECKED_AT_THE_TOP": "yes"})
        result = result_of(new)
        assert [each["kind"] for each in result["findings"]] == ["template"]
        assert {each["kind"] for each in result["unchecked"]} >= {"connection", "pool", "queue", "migration", "source"}
    finally:
        new.destroy()
