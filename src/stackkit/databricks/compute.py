"""Fills in, when a task runs, what differs between workspaces: compute, notebook folders and the time limit."""

from copy import deepcopy
from typing import Any

from airflow.sdk import DAG

from stackkit.databricks import serverless
from stackkit.databricks.deploy import deploy_if_missing
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.twin_jobs import set_apart

SHARED_CLUSTER = "<existing_cluster_id of the connection>"

Json = dict[str, Any]


def cluster(workers: int, **settings: Any) -> Json:
    """A `new_cluster` whose node type and runtime come from the connection."""
    # Without an access mode, a cluster cannot read Unity Catalog volumes.
    return {"num_workers": workers, "data_security_mode": "SINGLE_USER", **settings}


def job_cluster(key: str, workers: int, **settings: Any) -> Json:
    """An entry of `job_clusters`: one cluster that the tasks naming `key` share."""
    return {"job_cluster_key": key, "new_cluster": cluster(workers, **settings)}


def complete(settings: Json, hook: WorkspaceHook, dag: DAG, followers: list[Any]) -> Json:
    """A copy of a job's or a one-time run's settings, made whole. `followers` are the tasks that will wait."""
    settings = deepcopy(settings)
    _move_single_task(settings)
    set_apart(settings, hook.job_settings)
    _fill_compute(settings, hook)
    serverless.adapt_tasks(settings, str(hook.extras.get("environment_version") or 4))
    _place_notebooks(settings, hook, dag)
    if "continuous" not in settings:
        settings.setdefault("timeout_seconds", _time_limit(settings, hook, followers))
    return settings


def _fill_compute(settings: Json, hook: WorkspaceHook) -> None:
    dropped = set()
    for shared in settings.get("job_clusters", []):
        _fill_cluster(shared, hook)
        if "new_cluster" not in shared:
            dropped.add(shared["job_cluster_key"])
    if dropped:
        settings["job_clusters"] = [shared for shared in settings["job_clusters"] if "new_cluster" in shared]
    for task in settings.get("tasks", []):
        _fill_cluster(task, hook)
        if task.get("job_cluster_key") in dropped:
            del task["job_cluster_key"]


def _place_notebooks(settings: Json, hook: WorkspaceHook, dag: DAG) -> None:
    paths = set()
    for task in settings.get("tasks", []):
        notebook = task.get("notebook_task", {})
        in_git = notebook.get("source", "GIT" if "git_source" in settings else "WORKSPACE") == "GIT"
        if "notebook_path" in notebook and not in_git and not notebook["notebook_path"].startswith("/"):
            notebook["notebook_path"] = f"{hook.notebook_folder(dag.dag_id)}/{notebook['notebook_path']}"
            paths.add(notebook["notebook_path"])
    deploy_if_missing(paths, hook, dag)


def _time_limit(settings: Json, hook: WorkspaceHook, followers: list[Any]) -> int:
    """The connection's limit, unless the DAG allows more time."""
    on_databricks = sum(int(task.get("timeout_seconds") or 0) for task in settings.get("tasks", []))
    in_airflow = sum(task.execution_timeout.total_seconds() for task in followers if task.execution_timeout)
    return round(max(hook.longest_run_seconds, on_databricks, in_airflow))


def _move_single_task(settings: Json) -> None:
    """Rewrite the old form of runs/submit, which has no `tasks` and cannot be serverless."""
    if "tasks" in settings or not any(name.endswith("_task") for name in settings):
        return
    of_task = ("_task", "new_cluster", "existing_cluster_id", "libraries")
    task = {name: settings.pop(name) for name in list(settings) if name.endswith(of_task)}
    settings["tasks"] = [{"task_key": "main", **task}]


def _fill_cluster(owner: Json, hook: WorkspaceHook) -> None:
    """A cluster that the DAG describes in full is left alone, also on a serverless connection."""
    if owner.get("existing_cluster_id") == SHARED_CLUSTER:
        del owner["existing_cluster_id"]
        if not hook.serverless:
            owner["existing_cluster_id"] = hook.setting("existing_cluster_id")
    new = owner.get("new_cluster")
    if new is None or "policy_id" in new:
        return
    if "node_type_id" not in new and "instance_pool_id" not in new:
        if hook.serverless:
            serverless.refuse_lost_settings(owner.pop("new_cluster"))
            return
        new["node_type_id"] = hook.setting("node_type")
    if "spark_version" not in new:
        new["spark_version"] = hook.setting("runtime")
