"""Checks a job's settings, and refuses what the stand-in could only pretend to do."""

import graphlib
import re

from databricks_standin import parameters
from databricks_standin.config import EXISTING_CLUSTER
from databricks_standin.protocol import (
    Json,
    flag,
    integer,
    invalid,
    items,
    mapping,
    refuse_others,
    strings,
    text,
    unsupported,
)

MAX_TASKS = 1000
RUN_IF = (
    "ALL_SUCCESS",
    "ALL_DONE",
    "NONE_FAILED",
    "AT_LEAST_ONE_SUCCESS",
    "ALL_FAILED",
    "AT_LEAST_ONE_FAILED",
)
COMPUTE = ("new_cluster", "existing_cluster_id", "job_cluster_key", "environment_key")
NOTIFICATIONS = ("email_notifications", "webhook_notifications")
COMMON = {*NOTIFICATIONS, "description", "notification_settings", "timeout_seconds"}
JOB_FIELDS = COMMON | {
    "access_control_list",
    "edit_mode",
    "environments",
    "format",
    "job_clusters",
    "max_concurrent_runs",
    "name",
    "parameters",
    "performance_target",
    "queue",
    "schedule",
    "tags",
    "tasks",
}
TASK_FIELDS = COMMON | {
    *COMPUTE,
    "depends_on",
    "disable_auto_optimization",
    "max_retries",
    "min_retry_interval_millis",
    "notebook_task",
    "retry_on_timeout",
    "run_if",
    "task_key",
}


def checked_job(given: Json) -> Json:
    """The settings with their defaults filled in and their numbers as numbers."""
    refuse_others(given, JOB_FIELDS, "a job")
    _refuse_notifications(given)
    if given.get("schedule") and mapping(given, "schedule").get("pause_status") != "PAUSED":
        raise unsupported("a schedule that is not paused")
    job: Json = given | {
        "name": text(given, "name", "Untitled"),
        "format": "MULTI_TASK",
        "timeout_seconds": integer(given, "timeout_seconds", 0),
        "max_concurrent_runs": integer(given, "max_concurrent_runs", 1, most=1000),
        "queue": {"enabled": flag(mapping(given, "queue"), "enabled", default=True)},
        "parameters": [_parameter(each) for each in items(given, "parameters", dict)],
        "job_clusters": [_job_cluster(each) for each in items(given, "job_clusters", dict)],
        "environments": [_environment(each) for each in items(given, "environments", dict)],
        "tasks": [_task(each) for each in items(given, "tasks", dict)],
    }
    if len(job["tasks"]) > MAX_TASKS:
        raise invalid(f"A job has at most {MAX_TASKS} tasks, not {len(job['tasks'])}.")
    _check_references(job)
    return job


def checked_submission(given: Json) -> Json:
    """The settings of a one-time run. Without `tasks`, it is one task named after the run."""
    name = text(given, "run_name", "Untitled")
    job = {k: v for k, v in given.items() if k not in ("run_name", "idempotency_token")}
    if job.get("job_clusters"):
        raise invalid("Shared job clusters are not supported in runs/submit. Create a job.")
    if not job.get("tasks"):
        task = {key: job.pop(key) for key in list(job) if key not in JOB_FIELDS}
        job["tasks"] = [task | {"task_key": re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:100]}]
    return checked_job(job | {"name": name})


def updated(settings: Json, changes: Json, removals: list[str]) -> Json:
    """jobs/update: tasks and job clusters merge by key, and other fields are replaced."""
    merged = settings | changes
    for name, key in (("tasks", "task_key"), ("job_clusters", "job_cluster_key")):
        by_key = {text(each, key): each for each in settings[name] + items(changes, name, dict)}
        merged[name] = [each for k, each in by_key.items() if f"{name}/{k}" not in removals]
    return checked_job({name: value for name, value in merged.items() if name not in removals})


def upstream_keys(task: Json) -> list[str]:
    return [dependency["task_key"] for dependency in task["depends_on"]]


def _task(given: Json) -> Json:
    key = text(given, "task_key")
    if not re.fullmatch(r"[\w-]{1,100}", key, flags=re.ASCII):
        raise invalid(f"The task key {key!r} must be 1 to 100 letters, digits, - or _.")
    if given.get("libraries") and not any(given.get(name) for name in COMPUTE if name != "environment_key"):
        raise invalid(f"Task {key} is serverless, and so takes no libraries. List them in an environment.")
    refuse_others(given, TASK_FIELDS, f"task {key}")
    _refuse_notifications(given)
    compute = [name for name in COMPUTE if given.get(name)]
    if len(compute) > 1:
        raise invalid(f"Task {key} sets {' and '.join(compute)}. Keep one.")
    if text(given, "existing_cluster_id", EXISTING_CLUSTER) != EXISTING_CLUSTER:
        raise invalid(
            f"Cluster {given['existing_cluster_id']} does not exist. "
            f"The stand-in's only all-purpose cluster is {EXISTING_CLUSTER}."
        )
    dependencies = items(given, "depends_on", dict)
    for dependency in dependencies:
        refuse_others(dependency, ["task_key"], "depends_on")
    task = given | {
        "notebook_task": _notebook(mapping(given, "notebook_task"), key),
        "depends_on": [{"task_key": text(each, "task_key")} for each in dependencies],
        "run_if": text(given, "run_if", "ALL_SUCCESS"),
        "timeout_seconds": integer(given, "timeout_seconds", 0),
        "max_retries": integer(given, "max_retries", 0, least=-1),
        "min_retry_interval_millis": integer(given, "min_retry_interval_millis", 0),
        "retry_on_timeout": flag(given, "retry_on_timeout"),
    }
    if task["run_if"] not in RUN_IF:
        raise invalid(f"run_if of task {key} must be one of {', '.join(RUN_IF)}.")
    if given.get("new_cluster"):
        task["new_cluster"] = _cluster(mapping(given, "new_cluster"))
    return task


def _notebook(given: Json, task_key: str) -> Json:
    if not given:
        raise invalid(f"Task {task_key} has nothing to run. Give it a notebook_task.")
    refuse_others(given, ["notebook_path", "source", "base_parameters"], "a notebook task")
    if text(given, "source", "WORKSPACE") != "WORKSPACE":
        raise unsupported(f"notebooks from the source {given['source']}")
    path = text(given, "notebook_path")
    if not path.startswith("/"):
        raise invalid(f"The notebook path {path!r} must be absolute.")
    values = parameters.checked(strings(given, "base_parameters"))
    return {"notebook_path": path, "source": "WORKSPACE", "base_parameters": values}


def _cluster(given: Json) -> Json:
    """Most of a cluster's fields choose machines, and there is only this one."""
    for name in ("init_scripts", "docker_image"):
        if given.get(name):
            raise unsupported(f"{name} in a cluster")
    text(given, "spark_version")
    if not any(given.get(name) for name in ("node_type_id", "instance_pool_id", "policy_id")):
        raise invalid("Missing required field: node_type_id.")
    cluster = given | {n: strings(given, n) for n in ("spark_conf", "spark_env_vars") if n in given}
    if "num_workers" in given:
        cluster["num_workers"] = integer(given, "num_workers")
    return cluster


def _job_cluster(given: Json) -> Json:
    key = text(given, "job_cluster_key")
    return {"job_cluster_key": key, "new_cluster": _cluster(mapping(given, "new_cluster"))}


def _environment(given: Json) -> Json:
    text(given, "environment_key")
    refuse_others(mapping(given, "spec"), ["client", "environment_version"], "an environment")
    return given


def _parameter(given: Json) -> Json:
    name = text(given, "name")
    values = strings({"parameters": {name: given.get("default")}}, "parameters")
    return {"name": name, "default": parameters.checked(values)[name]}


def _refuse_notifications(given: Json) -> None:
    for name in NOTIFICATIONS:
        refuse_others(mapping(given, name), ["no_alert_for_skipped_runs"], name)


def _check_references(job: Json) -> None:
    task_keys = _unique(job["tasks"], "task_key")
    defined = {
        "job_cluster_key": _unique(job["job_clusters"], "job_cluster_key"),
        "environment_key": _unique(job["environments"], "environment_key"),
    }
    graph = {task["task_key"]: upstream_keys(task) for task in job["tasks"]}
    for task in job["tasks"]:
        key = task["task_key"]
        for name, known in defined.items():
            if (used := text(task, name, "")) and used not in known:
                raise invalid(f"Task {key} uses the {name} {used!r}, which the job lacks.")
        if unknown := set(graph[key]) - task_keys:
            raise invalid(f"Task {key} depends on {min(unknown)!r}, which the job lacks.")
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        raise invalid(f"The tasks form a cycle: {' -> '.join(error.args[1])}.") from None


def _unique(entries: list[Json], name: str) -> set[str]:
    keys: set[str] = set()
    for entry in entries:
        if entry[name] in keys:
            raise invalid(f"The {name} {entry[name]!r} is used twice.")
        keys.add(entry[name])
    return keys
