"""The DAGs in the metadata database, and asking for their files to be read again."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from airflow.models.dagbag import DagPriorityParsingRequest
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy import select, text
from sqlalchemy.orm import Session

DagFile = tuple[str, str]  # A bundle's name, and a path in it.

DAGS = text("""
    SELECT d.dag_id, d.is_paused, d.has_import_errors, d.max_active_runs, d.next_dagrun, d.next_dagrun_create_after,
           s.id AS serialized_id, s.dag_hash
    FROM dag d, LATERAL (
        SELECT s.id, s.dag_hash FROM dag_version v JOIN serialized_dag s ON s.dag_version_id = v.id
        WHERE v.dag_id = d.dag_id ORDER BY v.version_number DESC LIMIT 1
    ) s
    WHERE NOT d.is_stale OR d.has_import_errors ORDER BY d.dag_id
""")
NEW_DAGS = text("SELECT 1 FROM dag_version WHERE version_number = 1 AND created_at > now() - interval '20 s'")


def present_dags(session: Session) -> Sequence[Any]:
    """Those whose file is there, even if it no longer imports."""
    return session.execute(DAGS).all()


def all_dag_ids(session: Session) -> list[str]:
    """Also those whose file is gone, until someone deletes them."""
    return list(session.scalars(text("SELECT dag_id FROM dag")))


def a_dag_has_just_appeared(session: Session) -> bool:
    return session.execute(NEW_DAGS).first() is not None


def serialized_dag(session: Session, serialized_id: Any) -> Any:
    model = session.get_one(SerializedDagModel, serialized_id)
    model.load_op_links = False
    return model.dag


def files_by_dag(session: Session) -> dict[str, DagFile]:
    """Those that could be imported."""
    rows = session.execute(text("SELECT dag_id, bundle_name, relative_fileloc FROM dag WHERE NOT is_stale"))
    return {dag_id: (bundle, path) for dag_id, bundle, path in rows}


def parsed_since(session: Session, moment: datetime) -> set[DagFile]:
    query = text("SELECT bundle_name, relative_fileloc FROM dag WHERE last_parsed_time > :moment")
    return {(bundle, path) for bundle, path in session.execute(query, {"moment": moment})}


def broken_files(session: Session) -> set[DagFile]:
    return {(bundle, path) for bundle, path in session.execute(text("SELECT bundle_name, filename FROM import_error"))}


def request_parsing(session: Session, files: set[DagFile]) -> None:
    request = DagPriorityParsingRequest
    asked = {tuple(row) for row in session.execute(select(request.bundle_name, request.relative_fileloc))}
    session.add_all(request(bundle, path) for bundle, path in files - asked)
