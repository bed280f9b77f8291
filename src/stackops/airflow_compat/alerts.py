"""What the keeper reads of Airflow's tables to find the things that a person should hear of."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from airflow.models import DagRun
from airflow.models.xcom import XComModel
from sqlalchemy import text
from sqlalchemy.orm import Session


@dataclass(frozen=True)
class RunRow:
    id: int
    dag_id: str
    run_id: str
    logical_date: datetime | None
    run_after: datetime
    state: str
    ended_at: datetime | None
    backfill_id: int | None  # None again once the run has been cleared after its backfill's end.


class TaskRow(NamedTuple):
    task_id: str
    map_index: int
    state: str
    error: str = ""

    @property
    def name(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


RUN = """
    r.id, r.dag_id, r.run_id, r.logical_date, r.run_after, r.state, r.end_date,
    (SELECT b.id FROM backfill b WHERE b.id = r.backfill_id AND NOT coalesce(r.queued_at > b.completed_at, false))
"""
UNDER_WAY = "(r.state = 'queued' OR r.state = 'running')"  # Airflow has an index for each, which IN would not use.
# The runs of a cancelled backfill are failed without an end.
UNREPORTED = text(f"""
    SELECT {RUN} FROM dag_run r WHERE r.state = 'failed' AND r.end_date > (SELECT at FROM stackkit.alerts_began)
    AND NOT EXISTS (
        SELECT FROM stackkit.reported_runs s WHERE (s.dag_id, s.run_id, s.ended_at) = (r.dag_id, r.run_id, r.end_date)
    ) ORDER BY r.end_date
""")
REPORTED = text(f"""
    SELECT {RUN}, s.alert_id, s.cause, s.tasks
    FROM stackkit.alerts a JOIN stackkit.reported_runs s ON s.alert_id = a.id
    JOIN dag_run r ON (s.dag_id, s.run_id, s.ended_at) = (r.dag_id, r.run_id, r.end_date)
    WHERE a.kind = 'failed' AND a.resolved_at IS NULL AND r.state = 'failed' ORDER BY r.end_date
""")
FORGET = text("""
    DELETE FROM stackkit.reported_runs s
    WHERE NOT EXISTS (SELECT FROM dag_run r WHERE (s.dag_id, s.run_id) = (r.dag_id, r.run_id))
""")
UNFINISHED = text(f"SELECT {RUN} FROM dag_run r WHERE {UNDER_WAY}")
LAST_SUCCESS = text("SELECT max(end_date) FROM dag_run WHERE dag_id = :dag_id AND state = 'success'")
MARKED = text("""
    SELECT EXISTS (SELECT FROM log WHERE event = 'patch_dag_run' AND dag_id = :dag_id AND run_id = :run_id
        AND dttm BETWEEN :ended_at - interval '1 minute' AND :ended_at AND extra LIKE '%"state": "failed"%')
""")
RETRIED = text("""
    SELECT s.alert_id, s.tasks FROM stackkit.reported_runs s
    WHERE (s.dag_id, s.run_id) = (:dag_id, :run_id) AND s.cause IS NOT NULL AND s.alert_id IS NOT NULL AND EXISTS (
        SELECT FROM log WHERE event = 'run again' AND owner = :who AND (dag_id, run_id) = (s.dag_id, s.run_id)
        AND dttm > s.ended_at)
""")
# Ours counts from the last queueing, so that a cleared run gets its full time. Airflow's own are taken as stored.
DEADLINES = text(f"""
    SELECT {RUN}, due.at, due.allowed FROM dag_run r, LATERAL (
        SELECT greatest(r.queued_at, r.run_after) + allowed AS at, allowed
        FROM deadline_alert a, make_interval(secs => CAST(a.interval ->> '__data__' AS float)) AS allowed
        WHERE CAST(a.reference AS text) LIKE '%QueuedUnlessBackfill%' AND a.serialized_dag_id = (
            SELECT s.id FROM dag_version v JOIN serialized_dag s ON s.dag_version_id = v.id
            WHERE v.dag_id = r.dag_id ORDER BY v.version_number DESC LIMIT 1)
        UNION ALL
        SELECT d.deadline_time, NULL FROM deadline d JOIN deadline_alert a ON a.id = d.deadline_alert_id
        WHERE d.dagrun_id = r.id AND CAST(a.reference AS text) NOT LIKE '%QueuedUnlessBackfill%'
          AND d.deadline_time > r.queued_at
        ORDER BY 1 LIMIT 1
    ) AS due
    WHERE {UNDER_WAY} AND due.at < :before AND due.at > (SELECT at FROM stackkit.alerts_began)
    ORDER BY due.at
""")
# A DAG that is catching up is always behind, but its runs keep ending.
OVERDUE = text("""
    SELECT dag_id, next_dagrun, next_dagrun_create_after FROM dag d
    WHERE NOT is_paused AND NOT is_stale AND timetable_summary IS DISTINCT FROM '@continuous'
      AND next_dagrun_create_after < :before
      AND NOT EXISTS (SELECT FROM dag_run WHERE dag_id = d.dag_id AND run_type = 'scheduled'
                      AND greatest(created_at, end_date) > :before)
""")
IMPORT_ERRORS = text("""
    SELECT d.dag_id, e.filename, coalesce(e.stacktrace, '') FROM import_error e
    JOIN dag d ON (d.bundle_name, d.relative_fileloc) = (e.bundle_name, e.filename)
    WHERE NOT d.is_paused ORDER BY d.dag_id
""")
TAGGED = text("SELECT dag_id FROM dag_tag WHERE name = :tag")


def unreported_failures(session: Session) -> list[RunRow]:
    return [RunRow(*row) for row in session.execute(UNREPORTED)]


def reported_failures(session: Session) -> list[tuple[RunRow, int, str | None, list[TaskRow]]]:
    """The runs of open alerts that are still failed, each with its alert's id, its cause and its failed tasks."""
    return [
        (RunRow(*run), alert_id, cause, [TaskRow(*task) for task in tasks])
        for *run, alert_id, cause, tasks in session.execute(REPORTED)
    ]


def forget_deleted_runs(session: Session) -> None:
    session.execute(FORGET)


def unfinished_runs(session: Session) -> list[RunRow]:
    return [RunRow(*row) for row in session.execute(UNFINISHED)]


def last_success(session: Session, dag_id: str) -> datetime | None:
    return session.scalar(LAST_SUCCESS, {"dag_id": dag_id})


def was_marked_failed(session: Session, run: RunRow) -> bool:
    return bool(session.scalar(MARKED, vars(run)))


def failure_before_retry(session: Session, run: RunRow, who: str) -> tuple[int, list[TaskRow]] | None:
    """The alert and the failed tasks of the run's last failure, if `who` has started the run again since."""
    found = session.execute(RETRIED, vars(run) | {"who": who}).first()
    return (found.alert_id, [TaskRow(*task) for task in found.tasks]) if found else None


def tasks_of(session: Session, run: RunRow, error_key: str | None = None) -> list[TaskRow]:
    """The current try of each task, with its XCom of that key."""
    errors: dict[tuple[str, int], Any] = {}
    if error_key:
        xcoms = session.scalars(XComModel.get_many(run_id=run.run_id, dag_ids=run.dag_id, key=error_key))
        errors = {(xcom.task_id, xcom.map_index): xcom.value for xcom in xcoms}
    return sorted(
        TaskRow(task.task_id, task.map_index, task.state or "none", str(errors.get((task.task_id, task.map_index), "")))
        for task in session.get_one(DagRun, run.id).get_task_instances(session=session)
    )


def deadlines(session: Session, before: datetime) -> list[tuple[RunRow, datetime, timedelta | None]]:
    """Unfinished runs with their deadlines, and the time that was allowed if the deadline is one of stackkit's."""
    return [(RunRow(*run), at, allowed) for *run, at, allowed in session.execute(DEADLINES, {"before": before})]


def overdue_dags(session: Session, before: datetime) -> list[tuple[str, datetime | None, datetime]]:
    """The DAGs whose next run was due by then and is not there, with its logical date and when it was due."""
    return [(dag_id, date, due) for dag_id, date, due in session.execute(OVERDUE, {"before": before})]


def import_errors(session: Session) -> list[tuple[str, str, str]]:
    """DAG, file and traceback, for each DAG that is switched on and whose file no longer imports."""
    return [(dag_id, file, traceback) for dag_id, file, traceback in session.execute(IMPORT_ERRORS)]


def tagged(session: Session, tag: str) -> set[str]:
    return set(session.scalars(TAGGED, {"tag": tag}))
