"""Serverless compute has no cluster to configure, and takes its packages from an environment."""

from typing import Any

from airflow.sdk.exceptions import AirflowFailException

Json = dict[str, Any]

# These only choose or label machines. Any other setting of a cluster can change what a notebook computes.
ABOUT_MACHINES = {
    *("num_workers", "autoscale", "spark_version", "runtime_engine", "data_security_mode", "single_user_name"),
    *("driver_node_type_id", "enable_elastic_disk", "aws_attributes", "azure_attributes", "gcp_attributes"),
    *("custom_tags", "cluster_log_conf"),
}
CLUSTERS = ("new_cluster", "existing_cluster_id", "job_cluster_key")
NEED_AN_ENVIRONMENT = ("spark_python_task", "python_wheel_task")
KEEP_A_CLUSTER = "give the cluster a node_type_id and a spark_version, so that it stays a cluster"


def refuse_lost_settings(cluster: Json) -> None:
    if lost := sorted(name for name, value in cluster.items() if value and name not in ABOUT_MACHINES):
        raise AirflowFailException(
            f"The connection is serverless, where a cluster's {' and '.join(lost)} would not apply. "
            f"Set that in the notebook, or {KEEP_A_CLUSTER}."
        )


def adapt_tasks(settings: Json, environment_version: str) -> None:
    """Rewrite the tasks that name no cluster."""
    keys: dict[tuple[str, ...], str] = {}
    for task in settings.get("tasks", []):
        if any(map(task.get, CLUSTERS)) or not any(map(task.get, ("notebook_task", *NEED_AN_ENVIRONMENT))):
            continue
        task.setdefault("disable_auto_optimization", True)  # It would retry a task that Airflow has seen fail.
        packages = tuple(map(_requirement, task.pop("libraries", None) or []))
        if "environment_key" in task:
            if packages:
                raise AirflowFailException(
                    f"The task {task['task_key']} has libraries and an environment_key. Serverless compute "
                    "takes no libraries: list them in that environment's dependencies."
                )
        elif packages or "notebook_task" not in task:
            task["environment_key"] = keys.setdefault(packages, f"airflow_{len(keys) + 1}")
    for packages, key in keys.items():
        spec = {"environment_version": environment_version, "dependencies": list(packages)}
        settings.setdefault("environments", []).append({"environment_key": key, "spec": spec})


def _requirement(library: Json) -> str:
    match library:
        case {"pypi": {"package": package, **others}} if not others:
            return str(package)
        case {"whl": path}:
            return str(path)
        case {"requirements": path}:
            return f"-r {path}"
    raise AirflowFailException(  # Without its value, since a repository's address may hold a password.
        f"Serverless compute cannot take this {' or '.join(library)} library, only a wheel, a requirements file "
        f"or a package from PyPI itself. Use one of those, or {KEEP_A_CLUSTER}."
    )
