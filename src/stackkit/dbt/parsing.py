"""Has dbt read a project, once for each state of its files in each container.

That takes seconds, and a DAG's file is imported again for every task.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from stackkit.dbt import command
from stackkit.dbt.manifest import Manifest
from stackkit.dbt.steps import Step, plan
from stackkit.periods import Period

SUFFIXES = (".sql", ".yml", ".yaml", ".csv", ".md", ".py", ".jinja", ".dbtignore")
KEPT, KEPT_SECONDS = 64, 24 * 3600
# Reading needs no database, and the tasks are the same on every day.
NO_LOGIN = {"host": "nowhere.invalid", "port": "5432", "user": "nobody", "password": "", "dbname": "warehouse"}
ANY_PERIOD = Period(datetime(2000, 1, 1, tzinfo=UTC), datetime(2000, 1, 2, tzinfo=UTC))


def read(project: Path, schema: str, variables: Mapping[str, object], selection: list[str]) -> list[Step]:
    folder = cache_entry(project, command.program(), schema, variables, selection, _state_of_files(project))
    result = folder / "steps.json"
    with _no_import_timeout(), (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not result.exists():
            if not (folder / "listed").exists():
                any_day = command.day_variables(ANY_PERIOD)
                listing = command.command_line("ls", project, folder, {**variables, **any_day})
                _list([*listing, *selection], folder, schema, lock.fileno())
            steps = _plan(project, folder)
            (folder / "partial").write_text(json.dumps([asdict(step) for step in steps]))
            (folder / "partial").replace(result)
    return [Step(**step) for step in json.loads(result.read_bytes())]


def cache_entry(*key: object) -> Path:
    """A folder for this key. When a new one is made, those that have gone unused are removed."""
    cache = Path(tempfile.gettempdir(), f"stackkit-dbt-{os.getuid()}")
    folder = cache / sha256(json.dumps(key, default=str).encode()).hexdigest()[:24]
    if not folder.exists():
        cache.mkdir(0o700, exist_ok=True)
        with suppress(FileNotFoundError):  # Another task is doing the same.
            used = sorted(((entry.stat().st_mtime, entry) for entry in cache.iterdir()), reverse=True)
            for rank, (when, entry) in enumerate(used):
                if time.time() - when > (KEPT_SECONDS if rank < KEPT else 600):
                    shutil.rmtree(entry, ignore_errors=True)
        folder.mkdir(exist_ok=True)
    os.utime(folder)
    return folder


def _list(listing: list[str], folder: Path, schema: str, lock: int) -> None:
    """It keeps the lock and finishes even if the DAG processor gives up on a large project, for the next attempt."""
    options = ["--quiet", "--output=json", "--output-keys=unique_id", "--indirect-selection=buildable"]
    subprocess.run(
        ["sh", "-c", '"$@" > output 2>&1 && mv output listed', "sh", *listing, *options],
        cwd=folder,
        env=command.environment(NO_LOGIN, schema),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[lock],
        start_new_session=True,
    )


def _plan(project: Path, folder: Path) -> list[Step]:
    if not (folder / "listed").exists():
        said = (folder / "output").read_text("utf-8", "replace").strip()
        advice = "\nOn the stack, that is: scripts/stack dbt-deps" if "dbt deps" in said else ""
        raise command.DbtError(f"dbt cannot read {project}:\n{said}{advice}")
    lines = (folder / "listed").read_text("utf-8").splitlines()
    selected = {json.loads(line)["unique_id"] for line in lines if line.startswith('{"unique_id"')}
    return plan(Manifest(json.loads((folder / "manifest.json").read_bytes())), selected)


def _state_of_files(project: Path) -> list[tuple[str, int, int]]:
    state, seen = [], set()
    for folder, subfolders, files in os.walk(project, followlinks=True):  # A local package is a link.
        seen.add(os.path.realpath(folder))
        ignored = ("target", "logs") if "dbt_project.yml" in files else ()
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and name not in ignored and os.path.realpath(f"{folder}/{name}") not in seen
        )
        for path in (Path(folder, name) for name in sorted(files) if name.endswith(SUFFIXES)):
            with suppress(FileNotFoundError):  # An editor's lock file is a link to nowhere.
                status = path.stat()
                state.append((str(path), status.st_size, status.st_ctime_ns))
    return state


@contextmanager
def _no_import_timeout() -> Iterator[None]:
    """Airflow's limit for importing a file would fail the first tasks after an edit on a busy worker."""
    remaining = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *remaining)
