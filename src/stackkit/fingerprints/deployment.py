"""A deployment's own files, by names such as `dags/sales/source.py`, wherever it is mounted."""

import ast
import os
import stat
import warnings
from pathlib import Path, PurePosixPath

from stackkit.fingerprints.cache import Stamp, stamp

FOLDERS = ("dags", "plugins", "config", "include")
DBT_PROJECT = "dbt_project.yml"
# No day's rows come from these.
DOCUMENTS = (".md", ".rst", ".pyc", "~")
OTHER_FOLDERS = {"migrations", "__pycache__"}
OTHER_DBT_FOLDERS = {"target", "logs", "dbt_packages", "tests", "analyses"}


class Deployment:
    def __init__(self, folders: dict[str, Path]) -> None:
        self.folders = folders
        self.declared_projects: list[str] = []  # Their tasks say which of their files count.
        self.consulted: dict[str, Stamp] = {}
        self._listings: dict[str, list[str]] = {}
        self._trees: dict[str, ast.Module | None] = {}

    def is_file(self, name: str) -> bool:
        found = self._consult(self.path(name)) if name.partition("/")[0] in FOLDERS else None
        return found is not None and stat.S_ISREG(found[0])

    def name_of(self, path: Path) -> str | None:
        for name, folder in self.folders.items():
            for inner, outer in ((path, folder), (path.resolve(), folder.resolve())):
                if inner.is_relative_to(outer):
                    return os.path.normpath(name / inner.relative_to(outer))
        return None

    def read(self, name: str) -> bytes:
        """Nothing if the file has just gone, or is closed to us and so to the tasks."""
        try:
            return Path(self.path(name)).read_bytes() if self.is_file(name) else b""
        except OSError:
            return b""

    def text(self, name: str) -> str:
        return self.read(name).decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")

    def tree(self, name: str) -> ast.Module | None:
        if name not in self._trees:
            self._trees[name] = parse(self.read(name))
        return self._trees[name]

    def files_under(self, folder: str) -> list[str]:
        if not folder:
            return [name for top in FOLDERS for name in self.files_under(top)]
        if folder not in self._listings:
            self._listings[folder] = self._list(folder) if folder.partition("/")[0] in FOLDERS else []
        return self._listings[folder]

    def in_dbt_project(self, name: str) -> bool:
        return any(self.is_file(f"{folder}/{DBT_PROJECT}") for folder in PurePosixPath(name).parents)

    def _list(self, folder: str) -> list[str]:
        top, found, seen = self.path(folder), [], set()
        if not self._consult(top):
            return []
        for path, folders, files in os.walk(top, followlinks=True):
            here = folder + path.removeprefix(top)
            self._consult(path)
            if (real := os.path.realpath(path)) in seen or here in self.declared_projects:
                folders.clear()
                continue
            seen.add(real)
            left_out = OTHER_FOLDERS | OTHER_DBT_FOLDERS if DBT_PROJECT in files else OTHER_FOLDERS
            folders[:] = sorted(name for name in folders if name not in left_out and not name.startswith("."))
            found += [f"{here}/{name}" for name in files if not name.startswith(".") and not name.endswith(DOCUMENTS)]
        return found

    def _consult(self, path: str) -> Stamp:
        if path not in self.consulted:
            self.consulted[path] = stamp(path)
        return self.consulted[path]

    def path(self, name: str) -> str:
        top, slash, rest = name.partition("/")
        return f"{self.folders[top]}{slash}{rest}"


def parse(source: bytes | str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return None
