"""What alerts need and Airflow does not export. Imports are late, because DAG files import this."""

from datetime import datetime
from typing import Any


def masked(text: str) -> str:
    """Hide the secrets that this process has read, as the task's log does."""
    from airflow.sdk._shared.secrets_masker import redact

    return str(redact(text))


def queued_unless_backfill(session: Any, dag_id: str, run_id: str) -> datetime | None:
    """Called where the run is created, which has the database."""
    from airflow.models import DagRun
    from sqlalchemy import select

    columns = select(DagRun.run_type, DagRun.queued_at, DagRun.run_after)
    run = session.execute(columns.where(DagRun.dag_id == dag_id, DagRun.run_id == run_id)).one_or_none()
    if run is None or run.run_type == "backfill" or run.queued_at is None:
        return None
    start: datetime = max(run.queued_at, run.run_after)
    return start
