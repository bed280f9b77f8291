"""What the tuning must not give up."""

import pytest

from stackctl import docker
from support.waiting import wait_until


def test_each_task_gets_a_fresh_process(stack):
    assert stack.finish("leaves_marks", stack.trigger("leaves_marks")) == "success"


def slot_processes(stack):
    listed = stack.exec("airflow-worker", "ps", "-eo", "args").stdout
    return listed.count("ForkPoolWorker") + listed.count("airflow supervisor")


def wait_for_every_slot(stack, run):
    """Also before the run is marked failed: Airflow's mark can miss a task that is just starting."""
    wait_until(lambda: set(stack.task_states("fills_a_worker", run).values()) == {"running"}, "every slot")


@pytest.mark.long
def test_a_running_tasks_log_shows_although_the_worker_has_no_log_server(stack):
    run = stack.trigger("fills_a_worker")
    try:
        wait_for_every_slot(stack, run)
        wait_until(lambda: "Filling up the DagBag" in stack.log("fills_a_worker", run, "hold0"), "the log")
        assert stack.task_states("fills_a_worker", run)["hold0"] == "running"
        assert "Could not read" not in stack.log("fills_a_worker", run, "hold0")
    finally:
        stack.api.patch(f"/dags/fills_a_worker/dagRuns/{run}", {"state": "failed"})
    wait_until(lambda: slot_processes(stack) == 0, "the processes to end")


@pytest.mark.long
def test_an_idle_worker_is_one_process(stack):
    wait_until(lambda: slot_processes(stack) == 0, "the processes to end")
    children = stack.exec("airflow-worker", "sh", "-c", "pgrep --count --parent $(cat /tmp/service.pid); true")
    assert children.stdout.strip() == "0"


@pytest.mark.long
@pytest.mark.disruptive
def test_idle_slots_give_up_their_processes_and_all_come_back_also_after_redis_was_away(stack):
    assert stack.finish("leaves_marks", stack.trigger("leaves_marks")) == "success"
    wait_until(lambda: slot_processes(stack) == 0, "the processes to end")
    docker.run("restart", stack.control.container("redis").id)
    run = stack.trigger("fills_a_worker")
    try:
        wait_for_every_slot(stack, run)
        busy = len(stack.task_states("fills_a_worker", run))
        stack.api.patch(f"/dags/fills_a_worker/dagRuns/{run}/taskInstances/hold0", {"new_state": "success"})
        wait_until(lambda: slot_processes(stack) == busy - 1, "the one idle process to end")

        docker.run("restart", stack.control.container("redis").id)
        assert stack.finish("leaves_marks", stack.trigger("leaves_marks")) == "success"  # All in the one free slot.
        assert list(stack.task_states("fills_a_worker", run).values()).count("running") == busy - 1
    finally:
        stack.api.patch(f"/dags/fills_a_worker/dagRuns/{run}", {"state": "failed"})
        stack.wait_until_healthy()


@pytest.mark.long
@pytest.mark.disruptive
def test_a_full_worker_leaves_short_tasks_to_one_with_a_free_slot(stack):
    long_run = stack.trigger("fills_a_worker")
    try:
        wait_for_every_slot(stack, long_run)
        short_run = stack.trigger("leaves_marks")
        wait_until(lambda: set(stack.task_states("leaves_marks", short_run).values()) == {"queued"}, "the queue")
        stack.scale("airflow-worker", 2)
        assert stack.finish("leaves_marks", short_run) == "success"
        assert set(stack.task_states("fills_a_worker", long_run).values()) == {"running"}
    finally:
        stack.api.patch(f"/dags/fills_a_worker/dagRuns/{long_run}", {"state": "failed"})
        stack.scale("airflow-worker", 1)
