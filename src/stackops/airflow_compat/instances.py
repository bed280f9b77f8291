"""The instances of a mapped task."""

from airflow.models import DagRun
from sqlalchemy import select
from sqlalchemy.orm import Session


def most_telling_map_index(session: Session, dag_id: str, run_id: str, task_id: str) -> int | None:
    """That of the first instance that failed, or else of the first that has not ended. None if it is not mapped."""
    run = session.scalar(select(DagRun).filter_by(dag_id=dag_id, run_id=run_id))
    instances = run.get_task_instances(session=session) if run else []
    ranked = [
        (each.state != "failed", each.state in ("success", "skipped"), each.map_index)
        for each in instances
        if each.task_id == task_id and each.map_index >= 0
    ]
    return min(ranked)[-1] if ranked else None
