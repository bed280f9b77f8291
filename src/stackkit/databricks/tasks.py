"""Operators for one Databricks task: inside a workflow group, or alone as a one-time run."""

import re
from functools import cached_property
from typing import Any

from airflow.providers.databricks.operators import databricks as provider
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from stackkit.airflow_compat import databricks_provider, task_process
from stackkit.databricks import checks
from stackkit.databricks.compute import Json, complete
from stackkit.databricks.consent import require_consent
from stackkit.databricks.follower import RunFollower
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.progress import Progress, round_of
from stackkit.databricks.repairs import run_again
from stackkit.databricks.runs import Run, Watch, has_ended, has_failed, latest_attempts, never_ran, result_of


class TaskFollower(RunFollower):
    """Returns what the notebook passed to `dbutils.notebook.exit`."""

    databricks_task_key: str
    existing_cluster_id: str
    job_cluster_key: str
    new_cluster: Json

    launch_id: str | None = None  # Set by the workflow group that the task is in.

    def __init__(self, *, deferrable: bool = True, databricks_task_key: str = "", **kwargs: Any) -> None:
        readable = re.sub(r"[^A-Za-z0-9_-]", "_", kwargs.get("task_id", ""))[-100:]
        super().__init__(deferrable=deferrable, databricks_task_key=databricks_task_key or readable, **kwargs)
        # The provider's link for groups assumes HTTPS and drops the port.
        self.operator_extra_links = (provider.DatabricksJobRunLink(),)

    @cached_property
    def hook(self) -> WorkspaceHook:
        if self.launch_id:  # The group's connection counts, not the task's own default.
            launch: Any = self.dag.get_task(self.launch_id)
            self.databricks_conn_id = launch.databricks_conn_id
        return WorkspaceHook(self.databricks_conn_id)

    def settings(self) -> Json:
        """This task as an entry of a job's `tasks`."""
        clusters = {name: getattr(self, name) for name in checks.CLUSTER_FIELDS if getattr(self, name)}
        return {**databricks_provider.task_settings(self), **clusters, "task_key": self.databricks_task_key}

    def start(self, context: Context, token: str) -> int:
        request = {"run_name": f"{self.dag_id}.{self.task_id}", "tasks": [self.settings()]}
        return self.hook.submit_run(complete(request, self.hook, self.dag, [self]) | {"idempotency_token": token})

    def begin(self, context: Context) -> Progress:
        if self.launch_id is None:
            return super().begin(context)
        run = launched = self._launched_run(context)
        earlier = Progress.load(context, self.hook.address)
        if earlier and earlier.watch and earlier.launched == launched["run_id"]:
            run = self.hook.get_run(earlier.watch.run_id)
        watch = Watch(run["run_id"], self.databricks_task_key)
        watch.retried_by_databricks = bool(self.settings().get("max_retries"))
        attempt = watch.subject(run)
        if earlier is None or earlier.watch is None or earlier.watch.run_id != watch.run_id:
            spent = never_ran(attempt)
        elif earlier.round == round_of(context):  # A retry carries on with what still runs or succeeded.
            spent = has_failed(attempt) or attempt["run_id"] == earlier.watch.spent
        else:  # A Clear runs it again, unless the repair of an upstream task has seen to that.
            spent = attempt["run_id"] == earlier.seen or never_ran(attempt) or result_of(attempt) == "CANCELED"
        if spent and attempt is not run:
            watch.spent = attempt["run_id"]
            if not has_ended(attempt):
                self.hook.cancel_run(attempt["run_id"])
        return Progress(self.hook.address, round_of(context), watch=watch, launched=launched["run_id"])

    def repair(self, context: Context, progress: Progress, run: Run) -> bool:
        assert progress.watch
        if self.launch_id is None or not progress.watch.needs_repair(run):
            return False
        require_consent(self.dag, self.hook)
        listed = latest_attempts(run)
        keys = [self.databricks_task_key, *(key for key in self._keys_still_to_run(context) if key in listed)]
        self.log.info("Running %s of Databricks run %s again.", ", ".join(keys), run["run_id"])
        progress.watch.run_id = run_again(self.hook, run, rerun_tasks=keys)
        progress.save(context)
        return True

    def result(self, run: Run, subject: Run) -> str | None:
        attempt = latest_attempts(run).get(self.databricks_task_key)
        if attempt is None or result_of(attempt) != "SUCCESS" or not self.do_xcom_push:
            return None
        if "notebook_task" not in self.settings():
            return None
        output = self.hook.get_run_output(attempt["run_id"]).get("notebook_output", {})
        if output.get("truncated"):
            raise AirflowFailException(
                f"The notebook of {self.task_id} succeeded, but Databricks cut off what it passed to "
                "dbutils.notebook.exit. Write so large a result to a volume, and return its path."
            )
        return output.get("result")

    def _launched_run(self, context: Context) -> Run:
        launched = context["ti"].xcom_pull(task_ids=self.launch_id)
        here = launched and launched["workspace"] == self.hook.address
        run = self.hook.find_run(launched["run_id"]) if here else None
        if run is None or (has_ended(run) and self.databricks_task_key not in latest_attempts(run)):
            raise AirflowFailException(
                f"{self.hook.address} has no run with this task: {self.launch_id} did not start one there, "
                f"or Databricks has dropped it. Clear {self.launch_id} with its downstream tasks."
            )
        return run

    def _keys_still_to_run(self, context: Context) -> list[str]:
        """The group's later tasks that Airflow will run next. In one repair they share the cluster."""
        later = {
            task.task_id: task.databricks_task_key
            for task in self.get_flat_relatives(upstream=False)
            if isinstance(task, TaskFollower) and task.launch_id == self.launch_id
        }
        states = task_process.task_states(self.dag_id, context["run_id"], list(later)) if later else {}
        return sorted(key for task_id, key in later.items() if states[task_id] is None)


class DatabricksNotebookOperator(TaskFollower, provider.DatabricksNotebookOperator):
    """A relative `notebook_path` names a notebook that this DAG deploys."""

    def __init__(self, *, source: str = "WORKSPACE", **kwargs: Any) -> None:
        super().__init__(source=source, **kwargs)


class DatabricksTaskOperator(TaskFollower, provider.DatabricksTaskOperator):
    """Any kind of Databricks task, described by `task_config`."""
