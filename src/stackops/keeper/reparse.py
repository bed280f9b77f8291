"""Has the DAG folder read again when a file is added, or a helper, a query or a YAML file changes.

Airflow notices at once only an edit to a DAG file that it knows.
"""

import os
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from posixpath import dirname

from airflow.configuration import conf

from stackkit.fingerprints.cache import Stamp, stamp
from stackkit.fingerprints.deployment import FOLDERS
from stackops.airflow_compat import stored_dags
from stackops.airflow_compat.stored_dags import DagFile
from stackops.pipelines.view import View

PATIENCE = timedelta(seconds=30)


class Reparser:
    def __init__(self) -> None:
        self.folder = Path(conf.get_mandatory_value("core", "dags_folder"))
        self.seen = self._scan()
        self.first: set[DagFile] = set()
        self.later: set[DagFile] = set()
        self.asked_at = datetime.now(UTC)

    def reparse(self, view: View) -> None:
        now = self._scan()
        changed = {name for name in {*now, *self.seen} if now.get(name) != self.seen.get(name)}
        if changed:
            first, later = self._to_read(view, changed, now)
            asked_at = datetime.now(UTC)
            _request(view, first)
            self.seen, self.first, self.later, self.asked_at = now, first, self.later | later, asked_at
        elif self.later and self._first_were_read(view):
            _request(view, self.later)
            self.later = set()

    def _first_were_read(self, view: View) -> bool:
        """Airflow takes the newest request first, so the others would overtake them."""
        read = stored_dags.parsed_since(view.session, self.asked_at) | stored_dags.broken_files(view.session)
        return self.first <= read or datetime.now(UTC) - self.asked_at > PATIENCE

    def _to_read(self, view: View, changed: set[str], now: Mapping[str, Stamp]) -> tuple[set[DagFile], set[DagFile]]:
        """The files that are known to use what has changed go before those that only might."""
        dags, broken = stored_dags.files_by_dag(view.session), stored_dags.broken_files(view.session)
        present = {file for file in dags.values() if _name(file) in now}
        new_modules = {name for name in now.keys() - self.seen.keys() if name.endswith(".py")}
        folders = set(map(dirname, new_modules)) - {"dags"}  # One may be a notebook, which needs no import.
        users = {
            file
            for dag_id, file in dags.items()
            if (entry := view.catalog.get(dag_id))
            and any(name in changed or dirname(name) in folders for name in entry.outline.files)
        }
        # No working file can be importing a module that is new.
        helpers = changed - new_modules - set(map(_name, {*dags.values(), *broken}))
        # A request for any one file also makes Airflow list the folder, and so find the new and the deleted.
        first = {file for file in broken if _name(file) in now} | (users & present or set(sorted(present)[:1]))
        return first, present - first if helpers else set()

    def _scan(self) -> Mapping[str, Stamp]:
        """By the names that fingerprints have for them."""
        folders = {name: self.folder.parent / name for name in FOLDERS} | {"dags": self.folder}
        return {
            f"{name}{parent.removeprefix(str(folder))}/{file}": found
            for name, folder in folders.items()
            for parent, _, files in os.walk(folder)  # Several times as fast as pathlib, and this runs all day.
            for file in files
            if not file.startswith(".") and not file.endswith(".pyc") and (found := stamp(f"{parent}/{file}"))
        }


def _request(view: View, files: set[DagFile]) -> None:
    stored_dags.request_parsing(view.session, files)
    view.session.commit()


def _name(file: DagFile) -> str:
    return f"dags/{file[1]}"
