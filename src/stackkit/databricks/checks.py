"""Refuses, when a DAG is parsed, what a workflow group would otherwise ignore in silence."""

from collections.abc import Iterator
from typing import Any

from airflow.sdk import XComArg
from jinja2 import Environment, nodes

from stackkit.airflow_compat.databricks_provider import RUN_IF, DagParam

CLUSTER_FIELDS = ("job_cluster_key", "existing_cluster_id", "new_cluster")

# These become part of the job, which all runs of the DAG share.
JOB_FIELDS = (
    "job_clusters",
    "extra_job_params",
    "access_control_list",
    "max_concurrent_runs",
    "notebook_packages",
)
TASK_FIELDS = (
    *CLUSTER_FIELDS,
    "notebook_path",
    "notebook_params",
    "notebook_packages",
    "task_config",
    "max_retries",
    "min_retry_interval_millis",
    "retry_on_timeout",
)
SAME_IN_EVERY_RUN = {"dag", "conn", "var"}


def check_workflow(launch: Any) -> None:
    """Raise ValueError for the first thing in the group that Databricks would not do as written."""
    if any(mark in launch.databricks_conn_id for mark in ("{{", "{%")):
        raise ValueError(f"{launch.job_name}: databricks_conn_id cannot be a template. Name the connection.")
    _check_shared(launch, JOB_FIELDS, launch.job_name)
    awaited = {launch.task_id, *launch.member_ids, *launch.get_flat_relative_ids(upstream=True)}
    keys: dict[str, str] = {}
    for task in launch.members():
        _check_shared(task, TASK_FIELDS, task.task_id)
        if outside := sorted(task.upstream_task_ids - awaited):
            raise ValueError(
                f"{task.task_id} waits for {outside[0]}, which is outside its workflow group. Databricks "
                f"would not wait. Put {outside[0]} before the whole group, or split the group."
            )
        if task.trigger_rule != "all_success" and task.trigger_rule not in RUN_IF:
            raise ValueError(
                f"{task.task_id} has a trigger rule that Databricks lacks. "
                f"Use all_success or one of {', '.join(RUN_IF)}."
            )
        if len(clusters := [name for name in CLUSTER_FIELDS if getattr(task, name)]) > 1:
            raise ValueError(f"{task.task_id} sets {' and '.join(clusters)}. Keep one.")
        if (other := keys.setdefault(task.databricks_task_key, task.task_id)) != task.task_id:
            raise ValueError(
                f"{other} and {task.task_id} have the same task key on Databricks. "
                "Give one of them another databricks_task_key."
            )


def _check_shared(owner: Any, fields: tuple[str, ...], name: str) -> None:
    for field in fields:
        for used in _per_run_values(getattr(owner, field, None), owner):
            raise ValueError(
                f"{field} of {name} uses {used}, which can differ from run to run, but all runs share one "
                "Databricks job. Pass it in the group's notebook_params (or python_params, jar_params)."
            )


def _per_run_values(value: Any, owner: Any) -> Iterator[str]:
    if isinstance(value, XComArg):
        yield "another task's output"
    elif isinstance(value, DagParam) or callable(value):
        yield "a computed value"
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _per_run_values(item, owner)
    elif isinstance(value, str) and ("{{" in value or "{%" in value):
        environment: Environment = owner.get_template_env()
        names = list(environment.parse(value).find_all(nodes.Name))
        own = {name.name for name in names if name.ctx != "load"}
        yield from (repr(name.name) for name in names if name.name not in SAME_IN_EVERY_RUN | own)
