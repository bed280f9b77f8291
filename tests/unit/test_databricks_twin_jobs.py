"""A twin shares production's workspace, and must leave its jobs alone."""

import json

import pytest
from airflow.sdk import DAG

from stackkit.databricks import DatabricksCreateJobsOperator, DatabricksRunNowOperator
from stackkit.databricks.hook import WorkspaceHook
from stackkit.twins.scope import ENVIRONMENT_VARIABLE, Scope

JOBS = {"nightly": 1, "nightly_test": 2, "orders_test.nightly": 3}
NOISE = {"schedule": {"quartz_cron_expression": "0 0 0 * * ?"}, "email_notifications": {"on_failure": ["a@b.c"]}}


@pytest.fixture
def posted(monkeypatch):
    """The bodies of the requests that would change something in a workspace that has JOBS."""
    bodies = []

    def answer(hook, endpoint, body):
        if endpoint[1].endswith("jobs/list"):
            return {"jobs": [{"job_id": number, "settings": {"name": name}} for name, number in JOBS.items()]}
        bodies.append(body)
        return {"run_id": 1}

    monkeypatch.setattr(WorkspaceHook, "_do_api_call", answer)
    connection = json.dumps({"conn_type": "databricks", "host": "workspace.example"})
    for name in ("AIRFLOW_CONN_DATABRICKS_DEFAULT", "AIRFLOW_CONN_DATABRICKS_DEFAULT_TEST"):
        monkeypatch.setenv(name, connection)
    return bodies


@pytest.mark.parametrize(
    ("twin", "name", "expected"),
    [
        (False, "nightly", "nightly"),
        (True, "nightly", "nightly_test"),
        (True, "orders_test.nightly", "orders_test.nightly"),
    ],
)
def test_a_twin_saves_and_runs_a_silent_job_of_its_own(posted, monkeypatch, twin, name, expected):
    if twin:
        monkeypatch.setenv(ENVIRONMENT_VARIABLE, Scope("orders_test").to_json())
    tasks = [{"task_key": "work", "webhook_notifications": {"on_failure": [{"id": "1"}]}}]
    with DAG("orders_test" if twin else "orders"):
        create = DatabricksCreateJobsOperator(task_id="create", name=name, tasks=tasks, json=NOISE)
        run = DatabricksRunNowOperator(task_id="run", job_name=name)

    create.execute({})
    run.start({}, "token")

    saved, started = posted
    assert int(saved["job_id"]) == int(started["job_id"]) == JOBS[expected]
    quiet = {"name": expected, "tasks": [{"task_key": "work"}]}
    assert saved["new_settings"] == (quiet if twin else {"name": name, "tasks": tasks, **NOISE})
