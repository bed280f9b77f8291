"""The operators that start a run of their own, the volume and the probe, against the stand-in."""

import asyncio
import json
import subprocess
import sys
from datetime import timedelta

import aiohttp
import pytest
from airflow.sdk import task

from stackkit.databricks import (
    DatabricksCreateJobsOperator,
    DatabricksNotebookOperator,
    DatabricksRunNowOperator,
    DatabricksSubmitRunOperator,
    Volume,
    cluster,
)
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.probe import problem_with
from stackkit.databricks.trigger import RunTrigger
from support.databricks import drive, register, scenario  # noqa: F401

# ruff: noqa: F811


def submit(scenario, behaviour, **options):
    DatabricksSubmitRunOperator(
        task_id="work",
        run_name="{{ dag.dag_id }}.work",
        new_cluster=cluster(1),
        notebook_task=scenario.notebook_task("work", **behaviour),
        **options,
    )


def run_now(scenario, behaviour, **options):
    tasks = [{"task_key": "work", "notebook_task": scenario.notebook_task("work", **behaviour)}]
    job = DatabricksCreateJobsOperator(task_id="create", name="{{ dag.dag_id }}.work", tasks=tasks)
    DatabricksRunNowOperator(task_id="work", job_id=job.output, notebook_params={"day": "{{ ds }}"}, **options)


def notebook(scenario, behaviour, **options):
    scenario.notebook("work", new_cluster=cluster(1), **behaviour, **options)


def build(scenario, kind, behaviour=None, retries=0, **options):
    with scenario.dag(retries) as dag:
        kind(scenario, behaviour or {}, **options)
    return dag


def results(scenario):
    return [result for _, result in scenario.history()]


@pytest.mark.parametrize("kind", [submit, run_now])
def test_a_retry_after_a_failure_and_a_clear_each_start_a_new_run(scenario, drive, kind):
    run = drive(build(scenario, kind, {"failures": 1}, retries=1, deferrable=False))

    assert run.finish() == "success"
    assert results(scenario) == ["FAILED", "SUCCESS"]

    run.clear("work")
    assert run.finish() == "success"
    assert results(scenario) == ["FAILED", "SUCCESS", "SUCCESS"]


@pytest.mark.parametrize("deferrable", [False, pytest.param(True, marks=pytest.mark.long)])
def test_b5_repair_run_of_a_job_with_one_task_succeeds_by_a_new_run(scenario, drive, deferrable):
    run = drive(build(scenario, run_now, {"failures": 1}, repair_run=True, deferrable=deferrable))

    assert run.finish() == "success"

    assert results(scenario) == ["FAILED", "SUCCESS"]
    assert scenario.executions()[1]["result"] == "2013-03-01"
    assert len(scenario.runs()) == 2


def test_repair_run_repairs_only_what_failed(scenario, drive):
    tasks = [
        {"task_key": key, "notebook_task": scenario.notebook_task(key, failures=failures)}
        for key, failures in (("fine", 0), ("shaky", 1))
    ]
    with scenario.dag() as dag:
        job = DatabricksCreateJobsOperator(task_id="create", name="{{ dag.dag_id }}.work", tasks=tasks)
        DatabricksRunNowOperator(task_id="work", job_id=job.output, repair_run=True, deferrable=False)

    assert drive(dag).finish() == "success"
    assert (sorted(results(scenario)), len(scenario.runs())) == (["FAILED", "SUCCESS", "SUCCESS"], 1)


def test_b2_a_trigger_that_raises_in_the_last_try_cancels_the_run(scenario, drive):
    run = drive(build(scenario, submit, {"hold": True}, retries=1))
    for state, cancelled in (("up_for_retry", False), ("failed", True)):
        assert run.attempt("work", triggerer=False) == "deferred"
        assert run.resume("work", "__fail__", error="Trigger failure") == state
        (started,) = scenario.runs()
        assert started["state"]["user_cancelled_or_timedout"] is cancelled


def test_b2_a_job_without_a_time_limit_gets_the_connections(scenario, drive, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", scenario.workspace.connection(longest_run_hours=0.0001))
    tasks = [{"task_key": "work", "notebook_task": scenario.notebook_task("work", hold=True)}]
    job_id = scenario.workspace.post("/api/2.2/jobs/create", name=f"{scenario.dag_id}.work", tasks=tasks)["job_id"]
    with scenario.dag(retries=4) as dag:
        DatabricksRunNowOperator(task_id="work", job_id=job_id, deferrable=False)

    assert drive(dag).finish() == "failed"
    assert [run["state"]["user_cancelled_or_timedout"] for run in scenario.runs()] == [True, True]


def test_b6_a_result_that_was_cut_off_fails_the_task(scenario, drive):
    path = scenario.workspace.notebook("/Shared/tests/wordy", "dbutils.notebook.exit('x' * 6_000_000)")
    with scenario.dag(retries=1) as dag:
        DatabricksNotebookOperator(task_id="work", notebook_path=path)
    run = drive(dag)

    assert run.attempt("work") == "failed"
    assert "cut off" in run.errors["work"]


def test_b6_the_trigger_asks_with_a_query_and_no_body(scenario, monkeypatch):
    run_id = scenario.workspace.submit({"task_key": "work", "notebook_task": scenario.notebook_task("work")})
    get = aiohttp.ClientSession.get
    monkeypatch.setattr(aiohttp.ClientSession, "get", lambda *args, json, **options: get(*args, **options))

    event = asyncio.run(anext(RunTrigger("databricks_default", {"run_id": run_id}, 0.1).run()))

    assert event.payload == {"run_id": run_id}


def test_a_standalone_notebook_survives_two_killed_workers_in_one_run(scenario, drive, monkeypatch):
    run = drive(build(scenario, notebook, {"hold": True}, retries=2))
    submit_run = WorkspaceHook.submit_run
    with monkeypatch.context() as patch:
        patch.setattr(WorkspaceHook, "submit_run", lambda *args: (submit_run(*args), sys.exit(137)))
        assert run.attempt("work") == "up_for_retry"
    assert run.attempt("work", triggerer=False) == "deferred"
    run.mark("work", "up_for_retry")
    scenario.release()

    assert run.finish() == "success"
    assert (results(scenario), len(scenario.runs())) == (["SUCCESS"], 1)


def test_refusals_and_a_lost_reply_make_one_run(scenario, drive):
    run = drive(build(scenario, submit))
    scenario.workspace.fail(503, path="runs/submit", count=4, retry_after=1)
    scenario.workspace.lose_reply("runs/submit")

    assert run.finish() == "success"

    assert [fault["hits"] for fault in scenario.workspace.faults()] == [4, 1]
    assert len(scenario.runs()) == 1


def test_a_timeout_cancels_the_run_of_a_deferred_task(scenario, drive):
    run = drive(build(scenario, submit, {"hold": True}, execution_timeout=timedelta(seconds=2)))

    assert run.finish() == "failed"

    (started,) = scenario.runs()
    assert scenario.workspace.finish(started["run_id"])["state"]["result_state"] == "CANCELED"


def test_files_travel_both_ways_and_only_old_runs_are_removed(scenario, drive, tmp_path):
    (source := tmp_path / "source").write_bytes(bytes(range(256)) * 9000)
    scenario.workspace.upload(f"{scenario.folder}/old/inner/a", b"")
    scenario.workspace.upload(f"{scenario.folder}/old/b", b"")
    scenario.workspace.fail(503, path="fs/files", count=1, retry_after=0)

    with scenario.dag() as dag:

        @task
        def move():
            volume = Volume()
            volume.remove_old_runs(timedelta(days=1))
            kept = volume.files(f"{scenario.folder}/old")
            volume.remove_old_runs(timedelta(days=-1))
            volume.upload(source, path := f"{volume.run_folder}/50% #1?.bin")
            volume.download(path, tmp_path / "copy")
            return [kept, volume.files(f"{scenario.folder}/old/inner")]

        move()

    run = drive(dag)
    assert run.finish() == "success"
    assert run.xcom("move") == [[f"{scenario.folder}/old/b"], []]
    assert (tmp_path / "copy").read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("fields", "extras", "expected"),
    [
        ({"password": "mistyped"}, {}, "valid token"),
        ({"host": ""}, {}, "has no host"),
        ({"schema": "https"}, {}, "TLS"),
        ({}, {"node_type": ""}, "has no node_type"),
        ({}, {"runtime": "1.0"}, "has no runtime 1.0"),
        ({}, {"volume": "/Volumes/main"}, "cannot be read"),
        ({}, {"standin_url": ""}, "unencrypted"),
    ],
)
def test_the_probe_names_what_is_wrong(workspace, monkeypatch, fields, extras, expected):
    monkeypatch.setenv("AIRFLOW_CONN_PROBED", json.dumps(json.loads(workspace.connection(**extras)) | fields))

    assert expected in problem_with("probed")


@pytest.mark.long
def test_the_probe_reads_a_connection_from_the_database(workspace, airflow_db):
    def python(*arguments):
        return subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)

    missing = python("stackkit.databricks.probe", "stored")
    python("airflow", "connections", "add", "stored", "--conn-json", workspace.connection()).check_returncode()
    found = python("stackkit.databricks.probe", "stored")

    assert (missing.returncode, found.returncode) == (1, 0)
    assert missing.stdout.startswith("There is no connection stored")
    assert found.stdout == "Connection stored works.\n"
