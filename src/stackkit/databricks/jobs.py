"""Operators for whole jobs and one-time runs."""

from collections.abc import Callable
from typing import Any

from airflow.providers.databricks.hooks.databricks import RunState
from airflow.providers.databricks.operators import databricks as provider
from airflow.sdk import Context

from stackkit.airflow_compat import databricks_provider
from stackkit.databricks.compute import Json, complete
from stackkit.databricks.consent import require_consent
from stackkit.databricks.follower import RunFollower
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.progress import Progress
from stackkit.databricks.repairs import run_again
from stackkit.databricks.runs import Run, Watch, has_failed
from stackkit.databricks.saved_jobs import save_job


def _refuse_own_token(operator: Any) -> None:
    if operator.idempotency_token or (isinstance(operator.json, dict) and "idempotency_token" in operator.json):
        raise ValueError(
            f"Task {operator.task_id} sets idempotency_token, so a retry would get the failed run back. "
            "Leave it out: the operator makes a token for each run that it means to start."
        )


class _Saver:
    """Takes the hook's place in the provider's operator, which hands it the finished settings."""

    def __init__(self, save: Callable[[Json], int]) -> None:
        self.create_job = save

    def find_job_id_by_name(self, name: str) -> None:
        return None


class DatabricksCreateJobsOperator(databricks_provider.SharesItsHook, provider.DatabricksCreateJobsOperator):
    """Saves a job and returns its id. A job of that name which this stack did not save is left alone."""

    def execute(self, context: Context) -> int:
        hook = WorkspaceHook(self.databricks_conn_id)
        require_consent(self.dag, hook)
        followers = [task for task in self.dag.tasks if isinstance(task, DatabricksRunNowOperator)]
        self.hook = _Saver(lambda settings: save_job(hook, complete(settings, hook, self.dag, followers), context))
        return super().execute(context)


class DatabricksSubmitRunOperator(RunFollower, provider.DatabricksSubmitRunOperator):
    """Starts a one-time run and waits for it."""

    def __init__(self, *, deferrable: bool = True, polling_period_seconds: int = 5, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, polling_period_seconds=polling_period_seconds, **kwargs)
        _refuse_own_token(self)

    def start(self, context: Context, token: str) -> int:
        request = complete(databricks_provider.submit_request(self, context), self.hook, self.dag, [self])
        return self.hook.submit_run(request | {"idempotency_token": token})


class DatabricksRunNowOperator(RunFollower, provider.DatabricksRunNowOperator):
    """Starts a run of a saved job and waits for it."""

    def __init__(self, *, deferrable: bool = True, polling_period_seconds: int = 5, **kwargs: Any) -> None:
        super().__init__(deferrable=deferrable, polling_period_seconds=polling_period_seconds, **kwargs)
        _refuse_own_token(self)

    def start(self, context: Context, token: str) -> int:
        return self.hook.run_now(databricks_provider.run_now_request(self, context) | {"idempotency_token": token})

    def time_limit(self, watch: Watch) -> float | None:
        """The job may be anyone's. If it has no limit of its own, the connection's holds."""
        if (own := super().time_limit(watch)) or not self.wait_for_termination:
            return own
        job = self.hook.job_settings(self.hook.get_run(watch.run_id)["job_id"])
        return None if job.get("timeout_seconds") else self.hook.longest_run_seconds

    def repair(self, context: Context, progress: Progress, run: Run) -> bool:
        """With `repair_run`, a failed run gets one more chance before the task fails."""
        if not self.repair_run or progress.repaired or not has_failed(run):
            return False
        state = RunState(**run["state"])
        if self.databricks_repair_reason_new_settings and not provider.is_repair_reason_match_exist(self, state):
            return False
        require_consent(self.dag, self.hook)
        provider.update_job_for_repair(self, self.hook, run["job_id"], state)
        assert progress.watch
        progress.watch.run_id = run_again(self.hook, run, rerun_all_failed_tasks=True)
        progress.repaired = True
        progress.save(context)
        return True
