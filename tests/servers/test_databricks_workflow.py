"""The workflow group against the stand-in: each test is a situation that the provider's group gets wrong."""

import asyncio
import signal
import sys
import time
import urllib.request
from datetime import timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk.definitions.dag import _run_inline_trigger
from airflow.sdk.module_loading import import_string
from airflow.triggers.base import BaseTrigger, TriggerEvent

from stackkit.databricks import DatabricksWorkflowTaskGroup, follower, job_cluster
from stackkit.databricks.consent import PAID_CLUSTERS
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.trigger import RunTrigger
from support.databricks import drive, register, scenario  # noqa: F401
from support.isolation import ROOT
from support.waiting import wait_until

# ruff: noqa: F811

BOTH = [("first", "SUCCESS"), ("second", "SUCCESS")]


def workflow(scenario, retries=0, tags=(), group=None, **first):
    """`first >> second` on one job cluster. Other keywords go to `first`."""
    with (
        scenario.dag(retries, tags=tags) as dag,
        DatabricksWorkflowTaskGroup(
            "flow", job_clusters=[job_cluster("small", 2)], notebook_params={"day": "{{ ds }}"}, **group or {}
        ),
    ):
        scenario.notebook("first", job_cluster_key="small", **first) >> scenario.notebook(
            "second", job_cluster_key="small"
        )
    return dag


def clusters(scenario):
    return scenario.workspace.clusters(run_name=f"{scenario.dag_id}.flow")


def deferred(scenario, drive, **options):
    """A run whose first task is deferred while its notebook executes."""
    run = drive(workflow(scenario, hold=True, **options))
    run.attempt("flow.launch")
    assert run.attempt("flow.first", triggerer=False) == "deferred"
    scenario.wait_for([("first", None)])
    return run


def test_notebooks_share_a_cluster_have_readable_keys_and_link_to_their_run(scenario, drive):
    run = drive(workflow(scenario))

    assert run.finish() == "success"

    assert scenario.history() == BOTH
    assert [(row["num_workers"], row["node_type_id"]) for row in clusters(scenario)] == [(2, "local")]
    assert run.xcom("flow.second") == "2013-03-01"
    (link,) = {run.xcom(task_id, "_link_DatabricksJobRunLink") for task_id in run.dag.task_ids}
    assert link.startswith(f"{scenario.workspace.url}/runs/")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link) as page:
        assert f"{scenario.dag_id}.flow" in page.read().decode()


def test_overlapping_runs_queue_and_each_gets_its_own_day(scenario, drive):
    dag = workflow(scenario, hold=True, group={"max_concurrent_runs": 1})
    runs = [drive(dag, day) for day in (1, 2)]

    assert [run.attempt("flow.launch") for run in runs] == ["success", "success"]
    assert scenario.runs()[0]["state"]["life_cycle_state"] == "QUEUED"
    scenario.release()

    assert [run.finish() for run in runs] == ["success", "success"]
    assert [(row["task_key"], row["parameters"]["day"]) for row in scenario.executions()] == [
        (key, day) for day in ("2013-03-01", "2013-03-02") for key in ("first", "second")
    ]


def test_a_retry_repairs_the_run_with_the_same_parameters(scenario, drive):
    run = drive(workflow(scenario, retries=1, failures=1))
    run.attempt("flow.launch")

    assert run.attempt("flow.first") == "up_for_retry"
    assert "execution 1 went wrong" in run.errors["flow.first"]
    assert run.finish() == "success"

    assert scenario.history() == [("first", "FAILED"), *BOTH]
    assert {row["parameters"]["day"] for row in scenario.executions()} == {"2013-03-01"}
    assert len(scenario.runs()) == 1
    assert len(clusters(scenario)) == 2


def test_b5_a_repair_that_takes_time_to_show_is_waited_for(scenario, drive, monkeypatch):
    run = drive(workflow(scenario, retries=1, failures=1, deferrable=False))
    call, stale = WorkspaceHook._do_api_call, []

    def lagging(hook, endpoint, body=None):
        if endpoint[1].endswith("runs/repair"):
            stale.extend([scenario.workspace.run(body["run_id"])] * 3)
        return stale.pop() if stale and endpoint[1].endswith("runs/get") else call(hook, endpoint, body)

    monkeypatch.setattr(WorkspaceHook, "_do_api_call", lagging)

    assert run.finish() == "success"
    assert (scenario.history(), stale) == ([("first", "FAILED"), *BOTH], [])


def test_b5_a_group_of_one_task_gets_a_new_run_in_place_of_a_repair(scenario, drive):
    with scenario.dag(1) as dag, DatabricksWorkflowTaskGroup("flow", notebook_params={"day": "{{ ds }}"}):
        scenario.notebook("only", failures=1)
    run = drive(dag)
    assert run.finish() == "success"
    run.clear("flow.only")
    assert run.finish() == "success"

    executions = scenario.executions()
    assert [row["result_state"] for row in executions] == ["FAILED", "SUCCESS", "SUCCESS"]
    assert len({row["run_id"] for row in executions}) == 3
    assert (run.xcom("flow.only"), run.xcom("flow.only", "run_id")) == ("2013-03-01", executions[-1]["run_id"])


def test_b2_a_notebooks_error_starts_two_clusters_whatever_the_retries(scenario, drive):
    run = drive(workflow(scenario, retries=4, failures=3, deferrable=False))

    assert run.finish() == "failed"
    assert len(clusters(scenario)) == 2

    run.clear("flow.first", "flow.second")
    assert run.finish() == "success"


def test_a_task_that_release_0_1_deferred_resumes(scenario, drive):
    run = deferred(scenario, drive)
    run_id = run.xcom("flow.launch")["run_id"]
    watch = {"run_id": run_id, "task_key": "first", "spent": None, "retried_by_databricks": False, "deadline": None}
    saved = {"workspace": scenario.workspace.url, "round": "0/0", "token": "", "watch": watch}
    run.replace_stored_state("flow.first", "databricks", saved | {"seen": None, "repaired": False})
    scenario.release()

    trigger = import_string("stackkit.databricks.trigger.RunTrigger")
    event = asyncio.run(anext(trigger(conn_id="databricks_default", watch=watch, interval=0.1).run()))

    assert run.resume("flow.first", "look_again", event=event.payload) == "success"
    assert (run.finish(), scenario.history()) == ("success", BOTH)


def test_clear_runs_again_exactly_what_was_cleared(scenario, drive):
    run = drive(workflow(scenario))
    run.finish()

    run.clear("flow.first")
    assert run.finish() == "success"
    assert scenario.history() == [*BOTH, BOTH[0]]

    run.clear("flow.first", "flow.second")
    assert run.finish() == "success"
    assert scenario.history() == [*BOTH, BOTH[0], *BOTH]
    assert (len(scenario.runs()), len(clusters(scenario))) == (1, 3)

    run.clear()
    assert run.finish() == "success"
    assert scenario.history() == [*BOTH, BOTH[0], *BOTH, *BOTH]
    assert len(scenario.runs()) == 2


def test_clearing_the_dag_run_cancels_the_run_that_still_goes_on(scenario, drive):
    run = deferred(scenario, drive)

    run.clear()
    run.attempt("flow.launch")
    scenario.release()

    assert run.finish() == "success"
    assert scenario.history() == [("first", "CANCELED"), *BOTH]


@pytest.mark.long
def test_clearing_a_running_task_restarts_it(scenario, drive):
    run = deferred(scenario, drive, retries=1)

    run.clear("flow.first")
    assert run.attempt("flow.first", triggerer=False) == "deferred"
    wait_until(lambda: scenario.history()[0] == ("first", "CANCELED"), "the first attempt to be cancelled")
    scenario.release()
    run.mark("flow.first", "up_for_retry")

    assert run.finish() == "success"
    assert scenario.history() == [("first", "CANCELED"), *BOTH]


def test_a_launch_that_dies_after_its_request_starts_no_second_run(scenario, drive, monkeypatch):
    run = drive(workflow(scenario, retries=1))
    run_now = WorkspaceHook.run_now
    with monkeypatch.context() as patch:
        patch.setattr(WorkspaceHook, "run_now", lambda *args: (run_now(*args), sys.exit(137)))
        assert run.attempt("flow.launch") == "up_for_retry"
    assert len(scenario.runs()) == 1

    assert run.finish() == "success"
    assert len(scenario.runs()) == 1
    assert scenario.history() == BOTH


def test_lost_replies_make_no_second_job_run_or_repair(scenario, drive):
    run = drive(workflow(scenario, retries=1, failures=1))
    for path in ("jobs/create", "jobs/run-now", "runs/repair"):
        scenario.workspace.lose_reply(path)

    assert run.finish() == "success"

    assert [fault["hits"] for fault in scenario.workspace.faults()] == [1, 1, 1]
    assert len(scenario.workspace.get("/api/2.2/jobs/list", name=f"{scenario.dag_id}.flow")["jobs"]) == 1
    assert scenario.history() == [("first", "FAILED"), *BOTH]


@pytest.mark.parametrize("marked_failed", [False, True])
def test_sigterm_cancels_only_a_task_that_was_failed(scenario, drive, monkeypatch, marked_failed):
    run = drive(workflow(scenario, retries=1, hold=True, deferrable=False))
    run.attempt("flow.launch")

    def sleep_until_stopped(_):
        scenario.wait_for([("first", None)])
        if marked_failed:
            run.mark("flow.first", "failed")
        signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr(follower, "time", SimpleNamespace(time=time.time, sleep=sleep_until_stopped))
        run.attempt("flow.first")
    assert "was stopped" in run.errors["flow.first"]

    if marked_failed:
        scenario.wait_for([("first", "CANCELED")])
    else:
        scenario.release()
        scenario.wait_for(BOTH)
        assert run.finish() == "success"
        assert scenario.history() == BOTH


class Killing(BaseTrigger):
    """Does to a trigger what the triggerer does when that trigger is no longer its own."""

    def __init__(self, trigger):
        super().__init__()
        self.trigger = trigger

    def serialize(self):
        return self.trigger.serialize()

    async def run(self):
        await self.trigger.on_kill()
        yield TriggerEvent({})


def test_a_deferred_task_is_cancelled_when_failed_but_not_when_its_triggerer_changes(scenario, drive):
    run = deferred(scenario, drive)
    trigger = RunTrigger(**run.outcome.msg.trigger_kwargs)
    trigger.task_instance = ti = run.outcome.ti

    with pytest.raises(TimeoutError):  # A triggerer that stops cancels the coroutine.
        asyncio.run(asyncio.wait_for(anext(trigger.run()), 0.3))
    _run_inline_trigger(Killing(trigger), ti)
    (attempt, _) = scenario.workspace.run(trigger.watch.run_id)["tasks"]
    assert attempt["state"]["user_cancelled_or_timedout"] is False

    run.mark("flow.first", "failed")
    _run_inline_trigger(Killing(trigger), ti)
    scenario.wait_for([("first", "CANCELED")])


@pytest.mark.long
def test_the_execution_timeout_holds_while_the_run_is_queued(scenario, drive):
    run = drive(workflow(scenario, hold=True, execution_timeout=timedelta(seconds=4), group={"max_concurrent_runs": 1}))
    job_id = WorkspaceHook().create_job(
        {
            "name": f"{scenario.dag_id}.flow",
            "tags": {"airflow_stack": "tests"},
            "tasks": [{"task_key": "ahead", "notebook_task": scenario.notebook_task("ahead", hold=True)}],
        }
    )
    scenario.workspace.post("/api/2.2/jobs/run-now", job_id=job_id)

    assert run.finish() == "failed"

    scenario.release()
    assert scenario.workspace.finish(run.xcom("flow.launch")["run_id"])["state"]["result_state"] == "CANCELED"
    assert [key for key, _ in scenario.history()] == ["ahead"]


@pytest.mark.long
def test_retries_by_databricks_are_waited_for(scenario, drive):
    run = drive(workflow(scenario, failures=1, max_retries=1, min_retry_interval_millis=2000))

    assert run.finish() == "success"
    assert scenario.history() == [("first", "FAILED"), *BOTH]


@pytest.mark.long
@pytest.mark.parametrize("status", [429, 503])
def test_a_minute_of_refusals_is_ridden_out(scenario, drive, status):
    run = drive(workflow(scenario))
    scenario.workspace.fail(status, seconds=60)

    assert run.finish() == "success"
    assert scenario.history() == BOTH


@pytest.mark.long
def test_the_trigger_rides_out_refusals(scenario, drive):
    run = deferred(scenario, drive)
    scenario.release()
    scenario.workspace.fail(429, path="runs/get", count=4, retry_after=0)

    event = asyncio.run(anext(RunTrigger(**run.outcome.msg.trigger_kwargs).run()))

    assert event.payload == {"run_id": run.xcom("flow.launch")["run_id"]}
    assert scenario.workspace.faults()[0]["hits"] == 4


def test_serverless_starts_no_cluster_and_constant_templates_are_rendered(scenario, drive, monkeypatch):
    connection = scenario.workspace.connection(serverless=True, node_type="", runtime="")
    monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", connection)
    dag = workflow(scenario)
    dag.get_task("flow.first").notebook_params["source"] = "{{ dag.dag_id }}"

    assert drive(dag).finish() == "success"

    assert scenario.executions()[0]["parameters"]["source"] == scenario.dag_id
    assert clusters(scenario) == []


@pytest.mark.long
def test_a_sample_needs_consent_once_the_connection_is_not_the_standin(scenario, drive, monkeypatch):
    dag = workflow(scenario, retries=2, tags=["sample"])
    dag.fileloc = str(ROOT / "dags/samples/any_dag.py")
    run = drive(dag)
    assert run.finish() == "success"
    monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", scenario.workspace.connection(standin_url=""))

    for task_id in ("flow.second", "flow.launch"):
        run.clear(task_id)
        assert run.attempt(task_id) == "failed"
        assert f"{PAID_CLUSTERS}=true" in run.errors[task_id]
    assert (scenario.history(), len(scenario.runs())) == (BOTH, 1)

    monkeypatch.setenv(PAID_CLUSTERS, "true")
    run.clear()
    assert run.finish() == "success"
    assert scenario.history() == [*BOTH, *BOTH]
