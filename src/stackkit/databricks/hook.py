"""The workspace behind a connection: its settings, and calls that outlast a bad few minutes."""

import os
from functools import cached_property
from typing import Any

import aiohttp
import requests
from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException
from tenacity import RetryCallState, retry_if_exception, stop_before_delay, wait_exponential_jitter

from stackkit.airflow_compat.databricks_provider import OpenHook
from stackkit.databricks.runs import Run, has_ended
from stackkit.databricks.twin_jobs import own_job_name

DEFAULT_CONNECTION = "databricks_default"
PAID_CLUSTERS = "DATABRICKS_ALLOW_PAID_CLUSTERS"
PATIENCE_SECONDS = 300

_BROKEN_REPLIES = (
    aiohttp.ClientConnectionError,
    aiohttp.ClientPayloadError,
    requests.exceptions.ChunkedEncodingError,
)
_backoff = wait_exponential_jitter(initial=0.5, max=15, jitter=0.5)


def pause(attempt: RetryCallState) -> float:
    """Seconds until the next try: what the server asked for, or else a growing back-off."""
    error = attempt.outcome.exception() if attempt.outcome else None
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    asked = headers.get("Retry-After", "")
    return max(float(asked), 0.5) if asked.isdecimal() else _backoff(attempt)


def _is_true(value: object) -> bool:
    return str(value).strip().lower() in ("true", "1", "yes")


class WorkspaceHook(OpenHook):
    def __init__(self, conn_id: str = DEFAULT_CONNECTION, patience: float = PATIENCE_SECONDS) -> None:
        super().__init__(conn_id, timeout_seconds=60)
        self.retry_args |= {
            "retry": retry_if_exception(lambda e: isinstance(e, _BROKEN_REPLIES) or self.is_transient(e)),
            "stop": stop_before_delay(patience),
            "wait": pause,
            "reraise": True,
        }

    @cached_property
    def user_agent_value(self) -> str:
        # The provider's imports every installed hook to find its own version, in each task.
        return "databricks-airflow stackkit"

    @property
    def extras(self) -> dict[str, Any]:
        return self.databricks_conn.extra_dejson

    def setting(self, name: str) -> str:
        if not self.extras.get(name):
            raise AirflowFailException(
                f"Connection {self.databricks_conn_id} has no {name!r} in its extras. "
                "Add it there; docs/databricks.md lists the extras."
            )
        return str(self.extras[name])

    @property
    def serverless(self) -> bool:
        return _is_true(self.extras.get("serverless"))

    @property
    def is_standin(self) -> bool:
        """Extras outlive an edit of the host in the UI, so they alone prove nothing."""
        host = self.host or ""
        local = "." not in host or host == "127.0.0.1"
        return local and self.databricks_conn.schema == "http" and bool(self.extras.get("standin_url"))

    def require_consent(self, dag: DAG) -> None:
        """Stop a sample, or its twin, from spending money that nobody agreed to."""
        if "sample" in dag.tags and not self.is_standin and not _is_true(os.environ.get(PAID_CLUSTERS)):
            raise AirflowFailException(
                f"{dag.dag_id} is a sample and connection {self.databricks_conn_id} points at a real "
                f"workspace ({self.host}), where clusters cost money. Nothing was started. To allow it, set "
                f"{PAID_CLUSTERS}=true in .env, run `scripts/stack up`, and clear this run."
            )

    def notebook_folder(self, dag_id: str) -> str:
        return f"{str(self.extras.get('notebook_folder') or '/Shared/airflow').rstrip('/')}/{dag_id}"

    def find_run(self, run_id: int) -> Run | None:
        """None once the workspace has forgotten the run; Databricks keeps one for 60 days."""
        try:
            return self.get_run(run_id)
        except DatabricksApiError as error:
            if error.http_status_code in (400, 404):
                return None
            raise

    def repair(self, run: Run, **which: Any) -> None:
        """Run tasks of an ended run again, with the run's own parameters, which a repair forgets."""
        request = {"run_id": run["run_id"], **run.get("overriding_parameters", {}), **which}
        if given := {p["name"]: p["value"] for p in run.get("job_parameters", []) if "value" in p}:
            request["job_parameters"] = given
        if (latest := self.get_latest_repair_id(run["run_id"])) is not None:
            request["latest_repair_id"] = latest
        if self._has_moved_on(run):
            return
        try:
            self.repair_run(request)
        except DatabricksApiError:
            # Databricks refuses a second repair: after a lost reply, or when a sibling task was first.
            if not self._has_moved_on(run):
                raise

    def _has_moved_on(self, run: Run) -> bool:
        now = self.get_run(run["run_id"])
        return not has_ended(now) or len(now.get("tasks", [])) != len(run.get("tasks", []))

    def find_job_id_by_name(self, job_name: str) -> int | None:
        return super().find_job_id_by_name(own_job_name(job_name))

    def oldest_job(self, name: str) -> int | None:
        jobs = sorted(self.list_jobs(job_name=name), key=lambda job: (job["created_time"], job["job_id"]))
        return jobs[0]["job_id"] if jobs else None

    def create_job(self, json: dict[str, Any]) -> int:
        """Creating takes no idempotency token, so a race or a lost reply makes two. The oldest stays."""
        created = super().create_job(json)
        oldest = self.oldest_job(json["name"]) or created
        if oldest != created:
            self.call("POST", "2.2/jobs/delete", {"job_id": created})
        return oldest

    def save_job(self, settings: dict[str, Any]) -> int:
        job_id = self.oldest_job(settings["name"])
        if job_id is None:
            return self.create_job(settings)
        self.reset_job(str(job_id), settings)
        return job_id
