"""Keeps a twin's jobs apart from production's, which live in the same workspace."""

from collections.abc import Callable
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from stackkit.twins.marks import SUFFIX
from stackkit.twins.scope import current_scope
from stackkit.twins.unredirectable import databricks_tasks

Json = dict[str, Any]
GetJob = Callable[[Any], Json]

OWNER_TAG = "airflow_stack"  # On a job: the id of the stack that saved it, with the suffix if a twin did.

# A twin is never scheduled and alerts nobody, not through Databricks either.
NOT_IN_A_TWIN = ("schedule", "trigger", "continuous", "email_notifications", "webhook_notifications")


def own_job_name(name: str) -> str:
    scope = current_scope()
    return name + SUFFIX if scope and scope.dag_id not in name else name


def refuse_productions_job(job_id: Any, get_job: GetJob) -> None:
    """A twin may use a job that a twin saved, or one that no stack saved and whose name says that it is for tests."""
    if (scope := current_scope()) is None:
        return
    job = get_job(job_id)
    name = job.get("name", "")
    if not job.get("tags", {}).get(OWNER_TAG, name).endswith(SUFFIX):
        raise AirflowFailException(
            f"{scope.dag_id} may not run or cancel production's Databricks job {job_id} ({name}). Save the job "
            f"in the DAG, with DatabricksCreateJobsOperator. Or give it by job_name, and create {name}{SUFFIX}."
        )


def set_apart(settings: Json, get_job: GetJob) -> None:
    """Change a job's or a one-time run's settings for the running twin, if there is one."""
    if (scope := current_scope()) is None:
        return
    if any(databricks_tasks(settings, "pipeline_task")):
        raise AirflowFailException(f"{scope.dag_id} may not start a Databricks pipeline, which is production's.")
    for other in databricks_tasks(settings, "run_job_task"):
        refuse_productions_job(other["job_id"], get_job)
    if "name" in settings:
        settings["name"] = own_job_name(settings["name"])
    for owner in (settings, *settings.get("tasks", [])):
        for key in NOT_IN_A_TWIN:
            owner.pop(key, None)
