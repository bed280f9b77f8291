"""Saving a job without touching another of the same name, which may be a person's or another stack's."""

from typing import Any

from airflow.sdk import Context

from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.twin_jobs import OWNER_TAG

Json = dict[str, Any]


def save_job(hook: WorkspaceHook, settings: Json, context: Context) -> int:
    """Create or overwrite this stack's job of that name, and return its id."""
    name = settings["name"]
    settings = settings | {"tags": {**(settings.get("tags") or {}), OWNER_TAG: hook.job_owner}}
    namesakes = hook.list_jobs(job_name=name)
    if job_id := hook.own_job(namesakes) or _saved_without_a_tag(namesakes, context):
        hook.reset_job(str(job_id), settings)
        return job_id
    # Creating takes no idempotency token, so a race or a lost reply makes two. The oldest stays.
    created = hook.create_job(settings)
    oldest = hook.own_job(hook.list_jobs(job_name=name)) or created
    if oldest != created:
        hook.call("POST", "2.2/jobs/delete", {"job_id": created})
    return oldest


def _saved_without_a_tag(jobs: list[Json], context: Context) -> int | None:
    """Release 0.1 tagged no job. One is ours if this task returned its id in an earlier run."""
    untagged = {job["job_id"] for job in jobs if OWNER_TAG not in job["settings"].get("tags", {})}
    if not untagged:
        return None
    ti = context["ti"]
    returned = ti.xcom_pull(task_ids=ti.task_id, include_prior_dates=True)
    values = returned if isinstance(returned, list) else [returned]
    return min(untagged & {value["job_id"] if isinstance(value, dict) else value for value in values}, default=None)
