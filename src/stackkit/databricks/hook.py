"""The workspace behind a connection: its settings, and calls that outlast a bad few minutes."""

import json
from functools import cached_property
from typing import Any

import aiohttp
import requests
from airflow.providers.databricks.exceptions import DatabricksApiError
from airflow.sdk.exceptions import AirflowFailException
from tenacity import RetryCallState, retry_if_exception, stop_before_delay, wait_exponential_jitter

from stackkit.airflow_compat.databricks_provider import OpenHook
from stackkit.databricks.runs import Run
from stackkit.databricks.twin_jobs import OWNER_TAG, own_job_name, refuse_productions_job
from stackkit.schedules import FIRST_START
from stackkit.twins.marks import SUFFIX
from stackkit.twins.scope import current_scope

DEFAULT_CONNECTION = "databricks_default"
LONGEST_RUN_HOURS = 24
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

    @property
    def longest_run_seconds(self) -> float:
        return float(self.extras.get("longest_run_hours") or LONGEST_RUN_HOURS) * 3600

    @cached_property
    def stack_id(self) -> str:
        """Tells this Airflow's notebooks and jobs from those of another in the same workspace."""
        if FIRST_START.exists() and not self.extras.get("stack_id"):
            return json.loads(FIRST_START.read_text())["id"]
        return self.setting("stack_id")

    @property
    def job_owner(self) -> str:
        return self.stack_id + (SUFFIX if current_scope() else "")

    @cached_property
    def _home(self) -> str:
        return f"/Users/{self.call('GET', '2.0/preview/scim/v2/Me')['userName']}"

    def notebook_folder(self, dag_id: str) -> str:
        """Not under /Shared, where anyone in the workspace could edit what runs with this identity's rights."""
        root = self.extras.get("notebook_folder") or f"{self._home}/airflow/{self.stack_id}"
        return f"{str(root).rstrip('/')}/{dag_id}"

    def find_run(self, run_id: int) -> Run | None:
        """None once the workspace has forgotten the run; Databricks keeps one for 60 days."""
        try:
            return self.get_run(run_id)
        except DatabricksApiError as error:
            if error.http_status_code in (400, 404):
                return None
            raise

    def job_settings(self, job_id: Any) -> dict[str, Any]:
        return self.call("GET", "2.2/jobs/get", {"job_id": job_id})["settings"]

    def own_job(self, jobs: list[dict[str, Any]]) -> int | None:
        """The oldest of these that this stack saved."""
        tagged = [job for job in jobs if OWNER_TAG in job["settings"].get("tags", {})]
        own = [job for job in tagged if job["settings"]["tags"][OWNER_TAG] == self.job_owner]
        return min(own, key=lambda job: (job["created_time"], job["job_id"]))["job_id"] if own else None

    def find_job_id_by_name(self, job_name: str) -> int | None:
        name = own_job_name(job_name)
        return self.own_job(self.list_jobs(job_name=name)) or super().find_job_id_by_name(name)

    def run_now(self, json: dict[str, Any]) -> int:
        refuse_productions_job(json["job_id"], self.job_settings)
        return super().run_now(json)

    def cancel_all_runs(self, job_id: int) -> None:
        refuse_productions_job(job_id, self.job_settings)
        super().cancel_all_runs(job_id)
