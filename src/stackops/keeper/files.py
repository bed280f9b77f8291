"""Runs a period again when its file arrives late or changes."""

import logging
from datetime import UTC, datetime

from stackkit.intake import ledger
from stackkit.intake.location import Location
from stackkit.intake.reruns import rerun_for
from stackkit.intake.watch import SourceWatcher
from stackops.pipelines import requests
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.view import View

log = logging.getLogger(__name__)


def watch_files(view: View) -> None:
    for entry in view.catalog.entries.values():
        for task_id in entry.outline.watches if entry.outline.cadence and not entry.outline.twin else ():
            try:
                _watch(view, entry.outline, task_id)
            except Exception as error:  # One server that is away must not hide the others.
                view.session.rollback()
                log.warning("Could not look for changed files of %s: %s", entry.outline.dag_id, error)


def _watch(view: View, shape: DagOutline, task_id: str) -> None:
    ran = view.finished_periods(shape.dag_id)
    view.session.commit()  # The server may be slow, and an open transaction would hold up migrations.
    location = Location.from_json(shape.watches[task_id])
    files = {period: location.expected(period) for period in ran}
    with ledger.connect(location.warehouse_conn_id) as db:
        if error := SourceWatcher(shape.dag_id).look(db, list(files.values())).error:
            raise error
        now = datetime.now(UTC)
        changes = {period: rerun_for(ledger.entries(db, file), False, now) for period, file in files.items()}
    for period, change in changes.items():
        if change:
            requests.rerun_for_file(view, shape.dag_id, task_id, period, change.signature, change.reason)
    view.session.commit()
