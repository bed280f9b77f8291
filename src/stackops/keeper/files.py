"""Runs a period again when its file arrives late or changes, and tells the page what is held back."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from airflow.sdk import BaseHook
from psycopg import Connection
from sqlalchemy import text

from stackkit.intake import ledger, versions
from stackkit.intake.location import conflicts
from stackkit.intake.reruns import forgotten_run
from stackkit.intake.stores.base import LoginRefused
from stackkit.intake.watch import SourceWatcher
from stackkit.periods import Period
from stackops import progress
from stackops.pipelines import notes, requests
from stackops.pipelines.sources import WatchedSource, pass_on, watched_sources
from stackops.pipelines.view import View

# A round looks at so many periods, however long the history: the latest, and the next of the older ones in turn.
RECENT, OLDER = 10, 40
RESTORES = text("SELECT taken_at, restored_at FROM stackkit.restores WHERE part = 'metadata'")
log = logging.getLogger(__name__)


@dataclass
class RefusedLogins:
    """A server may lock an account after some wrong passwords, so each pause is four times as long, up to an hour."""

    credentials: object
    count: int = 0
    next_try: float = 0
    error: Exception | None = None


@dataclass
class FileWatcher:
    watchers: dict[WatchedSource, SourceWatcher] = field(default_factory=dict)
    unsettled: dict[WatchedSource, list[Period]] = field(default_factory=dict)
    refused: dict[str, RefusedLogins] = field(default_factory=dict)

    def watch(self, view: View) -> None:
        sources = watched_sources(view)
        clashes = conflicts(source.location for source in sources)
        problems: dict[str, list[str]] = {dag_id: [] for dag_id in view.catalog.entries}
        for source in sources:
            name = source.location.name
            try:
                with ledger.connect(source.location.warehouse_conn_id) as db:
                    ledger.set_conflicts(db, clashes)
                    versions.expire_copies(db)
                    problem = clashes.get(name) or self._watch(view, db, source)
                view.session.commit()
            except Exception as error:  # One source must not hide the others.
                view.session.rollback()
                problem = str(error).strip().partition("\n")[0] or type(error).__name__
            if problem:
                log.warning("The source %s cannot be watched. %s", name, problem)
                problems[source.dag_id].append(f"Its files cannot be watched for corrections. {problem}")
        for dag_id, sentences in problems.items():
            notes.set_problem(view, dag_id, "files", " ".join(dict.fromkeys(sentences)) or None)

    def _watch(self, view: View, db: Connection, source: WatchedSource) -> str | None:
        """Returns what kept it from looking at the store."""
        error = self._pause_after_refusal(source.location.conn_id) or self._look(view, db, source)
        pass_on(view, db, source, retry=not error)
        return str(error) if error else None

    def _look(self, view: View, db: Connection, source: WatchedSource) -> Exception | None:
        location, turn = source.location, f"files/{source.dag_id}/{source.task_id}"
        latest = view.finished_periods(source.dag_id, limit=RECENT)
        active = source.periods(ledger.latest_periods(db, location.name, RECENT))
        recent = [*latest, *source.finished(view, [*active, *self.unsettled.get(source, [])])]
        recent = list(dict.fromkeys(recent))
        older = view.finished_periods(source.dag_id, before=progress.reached(view.session, turn), limit=OLDER)
        is_last_lot, older = len(older) < OLDER, [period for period in older if period not in recent]
        view.session.commit()  # The server may be slow, and an open transaction would hold up migrations.

        watcher = self.watchers.setdefault(source, SourceWatcher(source.dag_id))
        files = {period: location.expected(period) for period in (*recent, *older)}
        result = watcher.look(db, [files[period] for period in recent], [files[period] for period in older])
        looked_at = [period for period, file in files.items() if file.period in result.settled]
        self.unsettled[source] = [period for period in looked_at if not result.settled[files[period].period]]
        done = [period for period in older if period in looked_at]
        if is_last_lot and done[-1:] == older[-1:]:
            progress.reach(view.session, turn, datetime.now(UTC))  # From the top again.
        elif done:
            progress.reach(view.session, turn, done[-1].start)
        _follow_restores(view, db, source, looked_at)
        self._note_login(location.conn_id, result.error)
        return result.error

    def _pause_after_refusal(self, conn_id: str) -> Exception | None:
        refusals = self.refused.get(conn_id)
        if refusals and refusals.credentials != _credentials(conn_id):
            del self.refused[conn_id]  # It has been corrected.
        elif refusals and time.monotonic() < refusals.next_try:
            return refusals.error
        return None

    def _note_login(self, conn_id: str, error: Exception | None) -> None:
        if isinstance(error, LoginRefused):
            refusals = self.refused.setdefault(conn_id, RefusedLogins(_credentials(conn_id)))
            refusals.next_try = time.monotonic() + min(60 * 4**refusals.count, 3600)
            refusals.count, refusals.error = refusals.count + 1, error
        elif not error:
            self.refused.pop(conn_id, None)


def _credentials(conn_id: str) -> object:
    connection = BaseHook.get_connection(conn_id)
    return connection.host, connection.port, connection.login, connection.password, connection.extra


def _follow_restores(view: View, db: Connection, source: WatchedSource, periods: Iterable[Period]) -> None:
    gaps = [(row.taken_at, row.restored_at) for row in view.session.execute(RESTORES)]
    for period in periods if gaps else ():
        if rerun := forgotten_run(ledger.entries(db, source.location.expected(period)), gaps):
            requests.rerun_for_file(view, source.dag_id, source.task_id, period, *rerun)
