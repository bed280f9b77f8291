"""The first task of a workflow group: saves the group as a job, and starts one run of it."""

from typing import Any

from airflow.providers.databricks.operators.databricks import DatabricksJobRunLink
from airflow.sdk import Context
from mergedeep import merge

from stackkit.airflow_compat.databricks_provider import RUN_IF
from stackkit.databricks import checks
from stackkit.databricks.compute import Json, complete
from stackkit.databricks.follower import RunFollower
from stackkit.databricks.runs import Run
from stackkit.databricks.saved_jobs import save_job

RUN_FIELDS = ("notebook_params", "python_params", "jar_params", "spark_submit_params")


class LaunchWorkflowOperator(RunFollower):
    """Returns as soon as the run exists, queued or not. The group's other tasks do the waiting."""

    template_fields = (*checks.JOB_FIELDS, *RUN_FIELDS)
    operator_extra_links = (DatabricksJobRunLink(),)

    wait_for_termination = False
    reruns_failed_run = False  # The tasks that failed repair themselves.

    def __init__(
        self,
        *,
        databricks_conn_id: str,
        workflow: str,
        member_ids: list[str],
        job_clusters: list[Json],
        extra_job_params: Json,
        access_control_list: list[Json] | None,
        max_concurrent_runs: int,
        notebook_packages: list[Json],
        notebook_params: Json,
        python_params: list[str],
        jar_params: list[str],
        spark_submit_params: list[str],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.databricks_conn_id = databricks_conn_id
        self.workflow = workflow
        self.member_ids = member_ids
        self.job_clusters = job_clusters
        self.extra_job_params = extra_job_params
        self.access_control_list = access_control_list
        self.max_concurrent_runs = max_concurrent_runs
        self.notebook_packages = notebook_packages
        self.notebook_params = notebook_params
        self.python_params = python_params
        self.jar_params = jar_params
        self.spark_submit_params = spark_submit_params

    @property
    def job_name(self) -> str:
        return f"{self.dag_id}.{self.workflow}"

    def members(self) -> list[Any]:
        return [self.dag.get_task(task_id) for task_id in self.member_ids]

    def waiting_members(self) -> list[str]:
        return self.member_ids if all(task.wait_for_termination for task in self.members()) else []

    def prepare_template(self) -> None:
        """Airflow calls this once the DAG file has run to its end, when every edge is known."""
        checks.check_workflow(self)

    def start(self, context: Context, token: str) -> int:
        settings = complete(self._job_settings(context), self.hook, self.dag, self.members())
        job_id = save_job(self.hook, settings, context)
        parameters = {name: getattr(self, name) for name in RUN_FIELDS if getattr(self, name)}
        return self.hook.run_now({"job_id": job_id, "idempotency_token": token, **parameters})

    def result(self, run: Run, subject: Run) -> Json:
        return {"workspace": self.hook.address, "job_id": run["job_id"], "run_id": run["run_id"]}

    def _job_settings(self, context: Context) -> Json:
        settings: Json = {
            "name": self.job_name,
            "tasks": [self._task_settings(task, context) for task in self.members()],
            "job_clusters": self.job_clusters,
            "max_concurrent_runs": int(self.max_concurrent_runs),
            "queue": {"enabled": True},
        }
        if self.access_control_list is not None:
            settings["access_control_list"] = self.access_control_list
        return dict(merge(settings, self.extra_job_params))

    def _task_settings(self, member: Any, context: Context) -> Json:
        task = member.prepare_for_execution()
        for field in checks.TASK_FIELDS:
            if hasattr(task, field):
                setattr(task, field, self.render_template(getattr(task, field), context))
        settings = task.settings()
        upstream = [other for other in self.members() if other.task_id in task.upstream_task_ids]
        if upstream:
            settings["depends_on"] = [{"task_key": other.databricks_task_key} for other in upstream]
            if task.trigger_rule in RUN_IF:
                settings["run_if"] = RUN_IF[task.trigger_rule]
        if "notebook_task" in settings and self.notebook_packages:
            own = settings.get("libraries", [])
            settings["libraries"] = [*own, *(item for item in self.notebook_packages if item not in own)]
        return settings
