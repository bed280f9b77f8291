"""A task group that runs as one Databricks job, so that its tasks can share clusters."""

from types import TracebackType
from typing import Any

from airflow.providers.databricks.operators import databricks_workflow as provider
from airflow.sdk import TaskGroup

from stackkit.databricks import checks
from stackkit.databricks.hook import DEFAULT_CONNECTION
from stackkit.databricks.launch import RUN_FIELDS, LaunchWorkflowOperator
from stackkit.databricks.tasks import TaskFollower


class DatabricksWorkflowTaskGroup(provider.DatabricksWorkflowTaskGroup):
    """Ten runs go at once, as many as a backfill starts; further ones queue on Databricks."""

    def __init__(
        self,
        group_id: str,
        *,
        databricks_conn_id: str = DEFAULT_CONNECTION,
        max_concurrent_runs: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(databricks_conn_id, group_id=group_id, max_concurrent_runs=max_concurrent_runs, **kwargs)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self._add_launch()
        finally:
            TaskGroup.__exit__(self, kind, error, trace)

    def _add_launch(self) -> None:
        members, roots, leaves = self._members(), self.roots, self.leaves
        launch = LaunchWorkflowOperator(
            task_id="launch" if self.prefix_group_id else f"{self.group_id}_launch",
            dag=self.dag,
            task_group=self,
            databricks_conn_id=self.databricks_conn_id,
            workflow=str(self.group_id),
            member_ids=[task.task_id for task in members],
            **{name: getattr(self, name) for name in (*checks.JOB_FIELDS, *RUN_FIELDS)},
        )
        for task in members:
            task.launch_id = launch.task_id
        launch.set_downstream(roots)
        # Edges drawn to the group before it had its tasks.
        launch.set_upstream([self.dag.get_task(task_id) for task_id in self.upstream_task_ids])
        for leaf in leaves:
            leaf.set_downstream([self.dag.get_task(task_id) for task_id in self.downstream_task_ids])

    def _members(self) -> list[TaskFollower]:
        if next(self.iter_mapped_task_groups(), None) is not None:
            raise ValueError(f"Workflow group {self.group_id} cannot be inside a mapped task group.")
        members = []
        for task in self:
            if not isinstance(task, TaskFollower):
                raise ValueError(
                    f"{task.task_id} cannot be in workflow group {self.group_id}. A group takes unmapped "
                    "DatabricksNotebookOperator and DatabricksTaskOperator from stackkit.databricks."
                )
            members.append(task)
        if not members:
            raise ValueError(f"Workflow group {self.group_id} has no tasks. Add one, or remove the group.")
        return members
