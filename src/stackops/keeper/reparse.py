"""Has the DAG folder read again when a file is added, or a helper, a query or a YAML file changes.

Airflow notices at once only an edit to a DAG file that it knows.
"""

from pathlib import Path

from airflow.configuration import conf

from stackops.airflow_compat import stored_dags
from stackops.pipelines.view import View


class Reparser:
    def __init__(self) -> None:
        self.folder = Path(conf.get_mandatory_value("core", "dags_folder"))
        self.seen = self._scan()

    def reparse(self, view: View) -> None:
        now = self._scan()
        changed = {path for path, _ in now.items() ^ self.seen.items()}
        if not changed:
            return
        working = stored_dags.working_files(view.session)
        broken = stored_dags.broken_files(view.session)
        # No working file can be importing a module that is new.
        new_modules = {path for path in now.keys() - self.seen.keys() if path.endswith(".py")}
        helpers = changed - new_modules - {path for _, path in working | broken}
        present = sorted(file for file in working if file[1] in now)
        # A request for any one file also makes Airflow list the folder, and so find the new and the deleted.
        files = {file for file in broken if file[1] in now} | set(present if helpers else present[:1])
        stored_dags.request_parsing(view.session, files)
        view.session.commit()
        self.seen = now

    def _scan(self) -> dict[str, int]:
        return {
            f"{way}{path.relative_to(folder)}": path.stat().st_mtime_ns
            for way, folder in (("", self.folder), ("../include/", self.folder.parent / "include"))
            for path in folder.rglob("[!.]*")
            if path.is_file() and path.suffix != ".pyc"
        }
