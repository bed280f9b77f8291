"""Leaves a failed task's error in an XCom, where the keeper finds it for the alert.

A listener and not a task callback, which a task with an `on_failure_callback` of its own would replace.
"""

import re
from typing import Any

from airflow.listeners import hookimpl

from stackkit.airflow_compat.alerts import masked
from stackkit.alerts.sending import on_stack

ERROR_KEY = "alert_error"
ERROR_LENGTH = 1000
# Where Postgres, SQLAlchemy and Arrow go on to quote a row or a statement's values. Mostly that is a new line.
ROW = re.compile(
    r"(?:\n|\b(?:DETAIL|CONTEXT):|Failing row contains|Key \(.*\)=\(|\[SQL:|\[parameters:|(columns, got \d+):).*",
    re.DOTALL,
)


@hookimpl
def on_task_instance_failed(previous_state: object, task_instance: Any, error: object) -> None:
    # The scheduler and the API server call this too, with a text for an error.
    if isinstance(error, BaseException) and task_instance.state == "failed" and on_stack():
        task_instance.xcom_push(key=ERROR_KEY, value=describe(error))


def describe(error: BaseException) -> str:
    """The error's first line, without secrets and without rows. The task's log has the rest."""
    text = f"{type(error).__name__}: {str(error).strip()}"
    if not str(error) and error.__cause__:
        text += f"{type(error.__cause__).__name__}: {error.__cause__}"
    # Masked here, in the only process that knows the task's secrets, and before a cut could split one.
    text = ROW.sub(r"\1", masked(text))
    if len(text) > ERROR_LENGTH:
        text = text[:ERROR_LENGTH] + "..."
    # Postgres stores neither NUL nor a lone surrogate in JSON.
    return "".join(char if char.isprintable() else " " for char in text).strip()
