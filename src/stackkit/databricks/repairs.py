"""Running again what has ended, with the run's own parameters, which Databricks would forget."""

from typing import Any

from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.sdk.exceptions import AirflowException
from tenacity import Retrying, retry_if_result, stop_after_delay, wait_exponential

from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.runs import Run, has_ended, latest_attempts

SECONDS_TO_SHOW = 120


def run_again(hook: WorkspaceHook, run: Run, **which_tasks: Any) -> int:
    """Returns the id of the run to wait for. It is a new one if the job has one task, which rules out a repair."""
    parameters = dict(run.get("overriding_parameters", {}))
    if given := {each["name"]: each["value"] for each in run.get("job_parameters", []) if "value" in each}:
        parameters["job_parameters"] = given
    if len(latest_attempts(run)) == 1:
        return hook.run_now({"job_id": run["job_id"], "idempotency_token": f"after-{run['run_id']}", **parameters})
    _repair(hook, run, parameters | which_tasks)
    return run["run_id"]


def _repair(hook: WorkspaceHook, run: Run, request: dict[str, Any]) -> None:
    run_id = run["run_id"]
    if (latest := hook.get_latest_repair_id(run_id)) is not None:
        request["latest_repair_id"] = latest
    if _has_moved_on(hook.get_run(run_id), run):
        return
    try:
        repair_id = hook.repair_run({"run_id": run_id, **request})
    except DatabricksApiError:
        # Databricks refuses a second repair: after a lost reply, or when a sibling task was first.
        if not _soon(lambda: _has_moved_on(hook.get_run(run_id), run)):
            raise
        return
    # For a while the run still shows its old result, which would be taken for the repair's.
    if not _soon(lambda: _shows(hook, run, repair_id)):
        raise AirflowException(f"Databricks accepted the repair {repair_id}, but run {run_id} does not show it.")


def _has_moved_on(now: Run, before: Run) -> bool:
    return not has_ended(now) or len(now.get("tasks", [])) != len(before.get("tasks", []))


def _shows(hook: WorkspaceHook, run: Run, repair_id: int) -> bool:
    seen = hook.call("GET", "2.2/jobs/runs/get", {"run_id": run["run_id"], "include_history": "true"})
    repair = next((each for each in seen.get("repair_history", []) if each.get("id") == repair_id), None)
    return repair is not None and (has_ended(repair) or not has_ended(seen))


def _soon(condition: Any) -> bool:
    return Retrying(
        retry=retry_if_result(lambda holds: not holds),
        wait=wait_exponential(multiplier=0.2, max=5),
        stop=stop_after_delay(SECONDS_TO_SHOW),
        retry_error_callback=lambda _: False,
    )(condition)
