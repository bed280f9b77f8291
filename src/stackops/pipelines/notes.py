"""What the keeper's chores have to say about a period or a DAG, for the page and `stack stale`."""

from collections.abc import Mapping

from sqlalchemy import text

from stackkit.periods import Period
from stackops.pipelines.view import View

RELEASE = text("DELETE FROM stackkit.held_files WHERE dag_id = :dag_id AND task_id = :task_id")
HOLD = text("INSERT INTO stackkit.held_files VALUES (:dag_id, :task_id, :key, :reason)")
SOLVED = text("DELETE FROM stackkit.dag_problems WHERE dag_id = :dag_id AND topic = :topic")
PROBLEM = text("""
    INSERT INTO stackkit.dag_problems VALUES (:dag_id, :topic, :reason)
    ON CONFLICT (dag_id, topic) DO UPDATE SET (reason, noted_at) = (excluded.reason, excluded.noted_at)
""")
ABOUT = text("SELECT dag_id, reason, noted_at FROM stackkit.dag_problems WHERE topic = :topic")


def set_held_files(view: View, dag_id: str, task_id: str, held: Mapping[Period, str]) -> None:
    """All the periods for which this sensor has a file that was not loaded, each with a sentence."""
    sensor = {"dag_id": dag_id, "task_id": task_id}
    view.session.execute(RELEASE, sensor)
    for period, reason in held.items():
        view.session.execute(HOLD, sensor | {"key": view.store.key(dag_id, period), "reason": reason})


def set_problem(view: View, dag_id: str, topic: str, reason: str | None) -> None:
    """None says that it is over."""
    view.session.execute(PROBLEM if reason else SOLVED, {"dag_id": dag_id, "topic": topic, "reason": reason})


def problems_about(view: View, topic: str) -> dict[str, tuple[str, float]]:
    """By DAG, with the time at which each was last noted."""
    rows = view.session.execute(ABOUT, {"topic": topic})
    return {row.dag_id: (row.reason, row.noted_at.timestamp()) for row in rows}
