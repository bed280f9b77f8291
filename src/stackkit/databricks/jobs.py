"""Operators for whole jobs and one-time runs."""

from functools import cached_property
from typing import Any

from airflow.providers.databricks.hooks.databricks import RunState
from airflow.providers.databricks.operators import databricks as provider
from airflow.sdk import Context

from stackkit.airflow_compat import databricks_provider
from stackkit.databricks.compute import Json, complete
from stackkit.databricks.follower import RunFollower
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.progress import Progress
from stackkit.databricks.runs import Run, has_failed


class _DagHook(WorkspaceHook):
    """Completes a job's settings after the provider has merged them."""

    def __init__(self, conn_id: str, dag_id: str) -> None:
        super().__init__(conn_id)
        self.dag_id = dag_id

    def create_job(self, json: Json) -> int:
        return super().create_job(complete(json, self, self.dag_id))

    def reset_job(self, job_id: str, json: Json) -> None:
        super().reset_job(job_id, complete(json, self, self.dag_id))


def _refuse_own_token(operator: Any) -> None:
    if operator.idempotency_token or (isinstance(operator.json, dict) and "idempotency_token" in operator.json):
        raise ValueError(
            f"Task {operator.task_id} sets idempotency_token, so a retry would get the failed run back. "
            "Leave it out: the operator makes a token for each run that it means to start."
        )


class DatabricksCreateJobsOperator(databricks_provider.SharesItsHook, provider.DatabricksCreateJobsOperator):
    @cached_property
    def hook(self) -> WorkspaceHook:
        return _DagHook(self.databricks_conn_id, self.dag_id)

    def execute(self, context: Context) -> int:
        self.hook.require_consent(self.dag)
        return super().execute(context)


class DatabricksSubmitRunOperator(RunFollower, provider.DatabricksSubmitRunOperator):
    def __init__(self, *, deferrable: bool = True, polling_period_seconds: int = 5, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, polling_period_seconds=polling_period_seconds, **kwargs)
        _refuse_own_token(self)

    def start(self, context: Context, token: str) -> int:
        request = complete(databricks_provider.submit_request(self, context), self.hook, self.dag_id)
        return self.hook.submit_run(request | {"idempotency_token": token})


class DatabricksRunNowOperator(RunFollower, provider.DatabricksRunNowOperator):
    def __init__(self, *, deferrable: bool = True, polling_period_seconds: int = 5, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, polling_period_seconds=polling_period_seconds, **kwargs)
        _refuse_own_token(self)

    def start(self, context: Context, token: str) -> int:
        return self.hook.run_now(databricks_provider.run_now_request(self, context) | {"idempotency_token": token})

    def repair(self, context: Context, progress: Progress, run: Run) -> bool:
        """With `repair_run`, a failed run is repaired once before the task fails."""
        if not self.repair_run or progress.repaired or not has_failed(run):
            return False
        state = RunState(**run["state"])
        if self.databricks_repair_reason_new_settings and not provider.is_repair_reason_match_exist(self, state):
            return False
        self.hook.require_consent(self.dag)
        provider.update_job_for_repair(self, self.hook, run["job_id"], state)
        self.hook.repair(run, rerun_all_failed_tasks=True)
        progress.repaired = True
        progress.save(context)
        return True
