"""What tasks have put into Airflow's task state store, read from outside them."""

import json
from dataclasses import dataclass
from typing import Any

from airflow.models import TaskInstance
from sqlalchemy import select, text
from sqlalchemy.orm import Session


@dataclass(frozen=True)
class TaskNote:
    id: int
    dag_id: str
    run_id: str
    task_id: str
    text: str

    @property
    def value(self) -> Any:
        return json.loads(self.text)


def notes_under(session: Session, key: str) -> list[TaskNote]:
    query = text("SELECT id, dag_id, run_id, task_id, value FROM task_state_store WHERE key = :key ORDER BY id")
    return [TaskNote(*row) for row in session.execute(query, {"key": key})]


def remove(session: Session, note: TaskNote) -> None:
    """Unless its task has written another meanwhile."""
    query = text("DELETE FROM task_state_store WHERE id = :id AND value = :text")
    session.execute(query, {"id": note.id, "text": note.text})


def task_states(session: Session, note: TaskNote, task_ids: list[str], map_index: int) -> set[str | None]:
    """Of some tasks in the note's DAG run."""
    query = select(TaskInstance.state).where(
        TaskInstance.dag_id == note.dag_id,
        TaskInstance.run_id == note.run_id,
        TaskInstance.task_id.in_(task_ids),
        TaskInstance.map_index == map_index,
    )
    return set(session.scalars(query))
