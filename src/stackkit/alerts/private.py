"""What alerts need and Airflow does not export. Imports are late, because DAG files import this."""

from typing import Any


def masked(text: str) -> str:
    """Hide the secrets that this process has read, as the task's log does."""
    from airflow.sdk._shared.secrets_masker import redact

    return str(redact(text))


def task_states(dag_id: str, run_id: str) -> dict[str, Any]:
    """Return each task's state by its id; a mapped instance's key is `<task id>_<index>`."""
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    return dict(RuntimeTaskInstance.get_task_states(dag_id, run_ids=[run_id]).get(run_id, {}))


def run_state(dag_id: str, run_id: str) -> str:
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    return RuntimeTaskInstance.get_dagrun_state(dag_id, run_id)
