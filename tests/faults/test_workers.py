"""Workers that stall, stop or are too few."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from stackctl.stack import QUIET, Stack
from support import needs
from support.faults import empty_redis, inspect
from support.waiting import wait_until

pytestmark = [pytest.mark.faults, pytest.mark.disruptive, pytest.mark.long]


def control(stack, command):
    script = f"from airflow.providers.celery.executors.celery_executor import app; assert app.control.{command}"
    stack.exec("airflow-scheduler", "python", "-c", script)


@contextmanager
def serving(stack):
    control(stack, "add_consumer('unserved', reply=True, timeout=30, limit=1)")
    yield
    control(stack, "cancel_consumer('unserved', reply=True, timeout=30, limit=1)")


def test_a_worker_that_answers_pings_but_takes_no_work_is_restarted(stack):
    worker = stack.control.container("airflow-worker").id
    started = inspect(worker, ".State.StartedAt")
    control(
        stack,
        "cancel_consumer('default', reply=True, timeout=30, limit=1) and app.control.ping(timeout=30, limit=1)",
    )
    assert stack.finish("smoke", stack.trigger("smoke")) == "success"
    assert inspect(worker, ".State.StartedAt") > started


def test_a_queued_task_that_redis_lost_is_sent_again_and_uses_no_retry(stack):
    run_id = stack.trigger("no_free_slot")
    length = "REDISCLI_AUTH=$(cat /run/secrets/redis/password) redis-cli llen unserved"
    wait_until(lambda: stack.exec("redis", "sh", "-c", length).stdout.strip() == "1", "the message")
    empty_redis(stack)
    with serving(stack):
        assert stack.finish("no_free_slot", run_id) == "success"
    assert stack.task("no_free_slot", run_id, "wait")["try_number"] == 1


@contextmanager
def tasks_held_during(stack, stopping):
    """Tasks run while the worker is told to stop. They may end after the block, and must succeed with no retry."""
    run_id = stack.trigger("until_released")
    wait_until(lambda: set(stack.task_states("until_released", run_id).values()) == {"running"}, "the tasks")
    worker = stack.control.container("airflow-worker")
    with ThreadPoolExecutor() as pool:
        stopped = pool.submit(stopping)
        wait_until(lambda: "Warm shutdown" in worker.log(50), "the worker to be told to stop")
        try:
            yield
        finally:
            stack.api.post("/variables", {"key": "released", "value": "yes"})
        stopped.result()
    stack.start()
    assert stack.finish("until_released", run_id) == "success"
    stack.api.request("DELETE", "/variables/released")


def test_a_stopping_worker_lets_its_tasks_finish(stack):
    with tasks_held_during(
        stack, lambda: stack.compose("up", "--detach", "--no-deps", "--scale=airflow-worker=0", "airflow-worker")
    ):
        assert stack.control.container("airflow-worker")


def test_h10_down_under_compose_1_keeps_what_running_tasks_need_until_they_end(stack):
    old_compose = Stack(stack.root, {"COMPOSE_COMMAND": needs.compose_1()})
    with tasks_held_during(stack, lambda: old_compose.compose("down", **QUIET)):
        # Nothing waits for the scheduler, so by its end Compose has stopped all that it will.
        wait_until(lambda: "airflow-scheduler" not in running(stack), "the scheduler to stop")
        assert running(stack) >= {"airflow-worker", "airflow-apiserver", "postgres", "redis", "sftp", "databricks"}


def running(stack):
    return {each.service for each in stack.control.containers() if each.up}


def test_a_task_that_waits_a_quarter_of_an_hour_for_a_slot_is_not_failed(stack):
    run_id = stack.trigger("no_free_slot")
    stack.wait_for_task("no_free_slot", run_id, "wait", "queued")
    enough = datetime.now(UTC) + timedelta(minutes=15)
    wait_until(lambda: datetime.now(UTC) > enough, "a quarter of an hour", timeout=1000, interval=5)
    with serving(stack):
        assert stack.finish("no_free_slot", run_id) == "success"
    assert stack.task("no_free_slot", run_id, "wait")["try_number"] == 1
