"""What went wrong in a run."""

from typing import Any
from urllib.parse import quote

from stackctl.api import Api
from stackctl.dags import dag_path


def run_path(dag_id: str, run_id: str) -> str:
    return f"{dag_path(dag_id)}/dagRuns/{quote(run_id, safe='')}"


def task_instances(api: Api, dag_id: str, run_id: str, **filters: Any) -> list[Any]:
    return api.all(f"{run_path(dag_id, run_id)}/taskInstances", "task_instances", order_by="id", **filters)


def log_entries(api: Api, dag_id: str, run_id: str, task: dict[str, Any]) -> list[dict[str, Any]]:
    instance = f"{run_path(dag_id, run_id)}/taskInstances/{quote(task['task_id'], safe='')}"
    path = f"{instance}/logs/{task['try_number']}"
    return api.get(path, map_index=task["map_index"], full_content=True)["content"] if task["try_number"] else []


def last_error_lines(api: Api, dag_id: str, run_id: str, task_instance: dict[str, Any]) -> list[str]:
    """The exception that ended the task's last try, or else the end of its log."""
    entries = log_entries(api, dag_id, run_id, task_instance)
    for entry in reversed(entries):
        if errors := entry.get("error_detail"):
            return f"{errors[0]['exc_type']}: {errors[0]['exc_value']}".splitlines()[-8:]
    serious = [entry for entry in entries if entry.get("level") in ("error", "critical")]
    return [line for entry in (serious or entries)[-3:] for line in entry["event"].splitlines()[-3:]]
