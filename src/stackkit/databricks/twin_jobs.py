"""Keeps a twin's jobs apart from production's, which live in the same workspace."""

from typing import Any

from stackkit.twins.marks import SUFFIX
from stackkit.twins.scope import current_scope

# A twin is never scheduled and alerts nobody, not through Databricks either.
NOT_IN_A_TWIN = ("schedule", "trigger", "continuous", "email_notifications", "webhook_notifications")


def own_job_name(name: str) -> str:
    """Jobs are found by name, so under production's name a twin would overwrite or run that job."""
    scope = current_scope()
    return name + SUFFIX if scope and scope.dag_id not in name else name


def set_apart(settings: dict[str, Any]) -> None:
    """Change a job's or a one-time run's settings for the running twin, if there is one."""
    if current_scope() is None:
        return
    if "name" in settings:
        settings["name"] = own_job_name(settings["name"])
    for owner in (settings, *settings.get("tasks", [])):
        for key in NOT_IN_A_TWIN:
            owner.pop(key, None)
