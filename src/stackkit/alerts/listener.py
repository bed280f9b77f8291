"""Keep a task's last error for the alert.

A listener and not a task callback, which a task with an `on_failure_callback` of its own would replace.
"""

from typing import Any

from airflow.listeners import hookimpl

ERROR_LENGTH = 1000


@hookimpl
def on_task_instance_failed(previous_state: object, task_instance: Any, error: object) -> None:
    # The scheduler and the API server call this too, with a text for an error.
    if not isinstance(error, BaseException) or task_instance.state != "failed":
        return

    from stackkit.alerts.failure import ERROR_KEY, alert_failure

    callbacks = getattr(task_instance.task.dag, "on_failure_callback", None)
    if alert_failure in (callbacks if isinstance(callbacks, list) else [callbacks]):
        task_instance.xcom_push(key=ERROR_KEY, value=describe(error))


def describe(error: BaseException) -> str:
    from stackkit.alerts.private import masked

    text = f"{type(error).__name__}: {error}"
    if not str(error) and error.__cause__:
        text += f"{type(error.__cause__).__name__}: {error.__cause__}"
    # Masked here, in the only process that knows the task's secrets, and before a cut could split one.
    text = masked(text)
    if len(text) > ERROR_LENGTH:
        text = text[:ERROR_LENGTH] + "..."
    # Postgres stores neither NUL nor a lone surrogate in JSON.
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text).strip()
