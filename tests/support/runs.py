"""Steer runs on the stack through Airflow's REST API."""

from stackctl.runs import run_path
from support.waiting import wait_until


def runs_of(stack, dag_id, run_type=None):
    runs = stack.api.get(f"/dags/{dag_id}/dagRuns")["dag_runs"]
    return [run for run in runs if run_type in (None, run["run_type"])]


def forget_runs(stack, dag_id):
    """Free the DAG's dates, which an earlier session on the same stack may have used."""
    stack.wait_for_dag(dag_id)
    for run in runs_of(stack, dag_id):
        if run["run_type"] == "scheduled":  # The scheduler would not make it again.
            continue
        path = run_path(dag_id, run["dag_run_id"])
        if run["state"] in ("queued", "running"):
            stack.api.patch(path, {"state": "success"})
        stack.api.delete(path)


def first_run(stack, dag_id, run_type):
    runs = wait_until(lambda: runs_of(stack, dag_id, run_type), f"a {run_type} run of {dag_id}")
    return runs[0]["dag_run_id"]


def backfill_day(stack, dag_id, day):
    stack.pause(dag_id, False)
    midnight = f"{day}T00:00:00Z"
    stack.api.post("/backfills", {"dag_id": dag_id, "from_date": midnight, "to_date": midnight})
    return first_run(stack, dag_id, "backfill")


def mark_success(stack, dag_id, run_id, task_id):
    stack.api.patch(f"{run_path(dag_id, run_id)}/taskInstances/{task_id}", {"new_state": "success"})
