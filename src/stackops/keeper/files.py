"""Runs a period again when its file arrives late or changes."""

import logging
from datetime import UTC, datetime

from sqlalchemy import text

from stackkit.intake import ledger
from stackkit.intake.location import Location
from stackkit.intake.reruns import rerun_for
from stackkit.intake.watch import SourceWatcher
from stackops.pipelines.looking import View
from stackops.pipelines.rerun import run_again
from stackops.pipelines.shapes import Shape

log = logging.getLogger(__name__)

RAN = text("SELECT period_start FROM stackkit.finished_runs WHERE dag_id = :dag_id")
UNDER_WAY = text(
    "SELECT logical_date, run_after FROM dag_run WHERE dag_id = :dag_id AND state IN ('queued', 'running')"
)
FIRST_TIME = text("""
    INSERT INTO stackkit.file_reruns AS f VALUES (:dag_id, :task_id, :start, :signature)
    ON CONFLICT (dag_id, task_id, period_start) DO UPDATE SET signature = :signature
    WHERE f.signature <> :signature
    RETURNING 1
""")


def watch_files(view: View) -> None:
    for entry in view.catalog.entries.values():
        for task_id in entry.shape.watches if entry.shape.cadence and not entry.shape.twin else ():
            try:
                _watch(view, entry.shape, task_id)
            except Exception as error:  # One server that is away must not hide the others.
                view.session.rollback()
                log.warning("Could not look for changed files of %s: %s", entry.shape.dag_id, error)


def _watch(view: View, shape: Shape, task_id: str) -> None:
    session, cadence, dag = view.session, shape.periods(), {"dag_id": shape.dag_id}
    ran = set(session.scalars(RAN, dag))
    ran -= {cadence.period_of_run(*run).start for run in session.execute(UNDER_WAY, dag)}
    session.commit()  # The server may be slow, and an open transaction would hold up migrations.
    location = Location.from_json(shape.watches[task_id])
    files = {period: location.expected(period) for period in map(cadence.period_of_date, ran)}
    with ledger.connect(location.warehouse_conn_id) as db:
        if error := SourceWatcher(shape.dag_id).look(db, list(files.values())).error:
            raise error
        now = datetime.now(UTC)
        changes = {period: rerun_for(ledger.entries(db, file), False, now) for period, file in files.items()}
    for period, change in changes.items():
        if not change:
            continue
        news = dag | {"task_id": task_id, "start": period.start, "signature": change.signature}
        if session.execute(FIRST_TIME, news).first() and run_again(View(session), shape.dag_id, period, change.reason):
            log.info("Running %s %s again: %s", shape.dag_id, cadence.label(period), change.reason)
            session.commit()
        else:
            session.rollback()
