"""Has the DAG files parsed again when a helper, a query or a YAML file beside them changes.

Airflow notices only an edit to the DAG file itself.
"""

from pathlib import Path

from airflow.configuration import conf
from sqlalchemy import text

from stackops.pipelines import private
from stackops.pipelines.looking import View

DAG_FILES = text("SELECT bundle_name, relative_fileloc FROM dag WHERE NOT is_stale")
BROKEN_FILES = text("SELECT bundle_name, filename FROM import_error")


class Reparser:
    def __init__(self) -> None:
        self.folder = Path(conf.get_mandatory_value("core", "dags_folder"))
        self.seen = self._scan()

    def reparse(self, view: View) -> None:
        now = self._scan()
        changed = {path for path, _ in now.items() ^ self.seen.items()}
        if not changed:
            return
        working = {(bundle, path) for bundle, path in view.session.execute(DAG_FILES)}
        broken = {(bundle, path) for bundle, path in view.session.execute(BROKEN_FILES)}
        # No working file can be importing a module that is new.
        new_modules = {path for path in now.keys() - self.seen.keys() if path.endswith(".py")}
        helpers = changed - new_modules - {path for _, path in working | broken}
        files = broken | (working if helpers else set())
        private.request_parsing(view.session, {(bundle, path) for bundle, path in files if path in now})
        view.session.commit()
        self.seen = now

    def _scan(self) -> dict[str, int]:
        files = (path for path in self.folder.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc")
        return {str(path.relative_to(self.folder)): path.stat().st_mtime_ns for path in files}
