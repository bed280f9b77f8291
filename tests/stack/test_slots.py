"""What the tuning must not give up."""

import pytest

from support.waiting import wait_until


def test_each_task_gets_a_fresh_process(stack):
    assert stack.finish("leaves_marks", stack.trigger("leaves_marks")) == "success"


@pytest.mark.long
@pytest.mark.disruptive
def test_a_full_worker_leaves_short_tasks_to_one_with_a_free_slot(stack):
    long_run = stack.trigger("fills_a_worker")
    try:
        wait_until(lambda: set(stack.task_states("fills_a_worker", long_run).values()) == {"running"}, "every slot")
        short_run = stack.trigger("leaves_marks")
        wait_until(lambda: set(stack.task_states("leaves_marks", short_run).values()) == {"queued"}, "the queue")
        stack.scale("airflow-worker", 2)
        assert stack.finish("leaves_marks", short_run) == "success"
        assert set(stack.task_states("fills_a_worker", long_run).values()) == {"running"}
    finally:
        stack.api.patch(f"/dags/fills_a_worker/dagRuns/{long_run}", {"state": "failed"})
        stack.scale("airflow-worker", 1)
