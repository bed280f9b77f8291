"""The workflow group where only the real stack can show it: Clear, mark-failed and the triggerer."""

from urllib.parse import quote

import pytest

from support.databricks import Scenario
from support.waiting import wait_until
from support.workspace import Workspace

DAG = "databricks_group"
BOTH = [("first", "SUCCESS"), ("second", "SUCCESS")]


@pytest.fixture
def scenario(stack):
    scenario = Scenario(Workspace(stack.url_of("databricks", 8000), stack.secret("databricks_token")))
    yield scenario
    scenario.release()


def task_path(run_id, task_id):
    return f"/dags/{DAG}/dagRuns/{quote(run_id, safe='')}/taskInstances/{task_id}"


def start_held(stack, scenario):
    run_id = stack.trigger(DAG, conf=scenario.parameters("flow", hold=True))
    wait_until(lambda: stack.task_states(DAG, run_id).get("flow.first") == "deferred", "the task to defer")
    # Airflow does not tell a trigger that has yet to start that its task was failed.
    wait_until(lambda: "The triggerer now watches" in stack.log(DAG, run_id, "flow.first"), "the trigger to start")
    scenario.wait_for([("first", None)])
    return run_id


def clear(stack, run_id, *task_ids):
    body = {"dag_run_id": run_id, "task_ids": list(task_ids), "dry_run": False, "only_failed": False}
    stack.api.post(f"/dags/{DAG}/clearTaskInstances", body)


def test_failing_a_task_cancels_its_notebook_and_clearing_it_repairs_the_run(stack, scenario):
    run_id = start_held(stack, scenario)
    links = f"{task_path(run_id, 'flow.first')}/links"
    link = wait_until(lambda: stack.api.get(links)["extra_links"]["See Databricks Job Run"], "the task's link")
    (held,) = scenario.executions()
    assert link == scenario.workspace.run(held["run_id"])["run_page_url"]

    stack.api.patch(task_path(run_id, "flow.first"), {"new_state": "failed"})
    scenario.wait_for([("first", "CANCELED")])
    assert stack.finish(DAG, run_id) == "failed"

    scenario.release()
    clear(stack, run_id, "flow.first", "flow.second")
    assert stack.finish(DAG, run_id) == "success"
    assert scenario.history() == [("first", "CANCELED"), *BOTH]
    assert {row["run_id"] for row in scenario.executions()} == {held["run_id"]}


@pytest.mark.long
def test_a_retry_and_a_clear_of_a_success_repair_and_a_clear_of_all_starts_anew(stack, scenario):
    run_id = stack.trigger(DAG, conf=scenario.parameters("flow", failures=1))
    assert stack.finish(DAG, run_id) == "success"

    clear(stack, run_id, "flow.second")
    assert stack.finish(DAG, run_id) == "success"
    clear(stack, run_id, "flow.launch", "flow.first", "flow.second")
    assert stack.finish(DAG, run_id) == "success"

    assert scenario.history() == [("first", "FAILED"), *BOTH, BOTH[1], *BOTH]
    run_ids = [row["run_id"] for row in scenario.executions()]
    assert len(set(run_ids[:4])) == 1
    assert run_ids[0] != run_ids[4] == run_ids[5]


@pytest.mark.long
@pytest.mark.disruptive
def test_a_restart_of_the_triggerer_cancels_nothing(stack, scenario):
    run_id = start_held(stack, scenario)

    stack.compose("restart", "airflow-triggerer")
    scenario.release()

    assert stack.finish(DAG, run_id) == "success"
    assert scenario.history() == BOTH


@pytest.mark.long
@pytest.mark.disruptive
def test_b2_the_keeper_cancels_the_notebook_of_a_task_that_is_failed_while_no_triggerer_runs(stack, scenario):
    run_id = start_held(stack, scenario)
    stack.compose("stop", "airflow-triggerer")
    try:
        stack.api.patch(task_path(run_id, "flow.first"), {"new_state": "failed"})
        scenario.wait_for([("first", "CANCELED")])
    finally:
        stack.compose("start", "airflow-triggerer")
