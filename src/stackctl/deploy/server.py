"""A target's folder on its server. It is an ordinary deployment, but for dags/ and include/:

    dags, include          links into .deploy/code/current
    .deploy/code/COMMIT    those two folders of a commit, never changed again; the containers mount .deploy/code
    .deploy/code/current   the link whose replacement switches all DAG files at once
    .deploy/commits/COMMIT all files of a commit
    .deploy/state.json     what was deployed, in order

A worker holds a shared lock on a commit's code while a task of that commit runs: see stackops.celery.commits.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from stackctl.deploy import decisions, env_file, targets
from stackctl.deploy.decisions import CODE
from stackctl.errors import Problem
from stackctl.files import write_whole
from stackctl.product import Files
from stackctl.stack import Stack
from stackctl.upgrade import files
from stackctl.upgrade.plan import Plan, free_place

KEPT = 10
TASK_PATIENCE = 300
SHOWN = "config/.deployed"  # Where the API server can read it, for the page.
NEVER_WRITTEN = (*CODE, "backups", "incoming", ".deploy", ".cache")
# A task that looks for these next to its own dags/ finds them, in its container.
BESIDE_THE_CODE = ("config", "data", "incoming", "logs", "plugins")
COMPOSE_FILE = re.compile(r"(remote-worker/)?[^/]*compose[^/]*\.ya?ml")


@dataclass
class Release:
    """A commit on a target."""

    target: str
    commit: str
    subject: str
    at: str = ""  # When it was deployed.
    dags: list[str] = field(default_factory=list)
    backup: str = ""  # The one that was taken before it migrated.

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Release":
        """After a rollback, this reads what a later release has written."""
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})

    def __str__(self) -> str:
        return f"{self.commit[:7]} ({self.subject})"


@dataclass(frozen=True)
class Change:
    """From what is in the folder now to a commit."""

    plan: Plan
    env: str
    code_written: set[str]
    code_removed: set[str]
    kept_in_memory: bool  # Some of that code is.


def shown(root: Path) -> Release | None:
    """What is switched to, if this deployment is a target."""
    return Release.of(json.loads((root / SHOWN).read_text())) if (root / SHOWN).exists() else None


class Server:
    def __init__(self, root: Path, *, worker: bool = False) -> None:
        self.root, self.worker = root, worker
        self.home = root / ".deploy"
        self.code, self.current = self.home / "code", self.home / "code/current"
        self.load()

    # ---- State ----

    def load(self) -> None:
        path = self.home / "state.json"
        state = json.loads(path.read_text()) if path.exists() else {}
        self.history = [Release.of(each) for each in state.get("history", [])]
        self.unfinished: list[str] = state.get("unfinished", [])  # Commits that may be in the folder, whole or not.
        self.applied: str = state.get("applied", "")  # A digest of the settings that the services were started with.

    def _save(self) -> None:
        state = {"history": list(map(asdict, self.history)), "unfinished": self.unfinished, "applied": self.applied}
        write_whole(self.home / "state.json", json.dumps(state, indent=1).encode())

    def lock(self) -> int:
        held = os.open(self.home, os.O_RDONLY)
        if not _take(held):
            os.close(held)
            raise Problem("Another deploy or rollback is under way there. Wait for it to end. Nothing was changed.")
        self.load()
        return held

    def begin(self, commit: str) -> None:
        self.unfinished = [*self.unfinished, commit]
        self._save()

    def finish(self, history: list[Release], applied: str) -> None:
        self.history, self.unfinished, self.applied = history[-KEPT:], [], applied
        self._save()

    def digest_of_settings(self, more: str = "") -> str:
        values = env_file.values(env_file.read(self.root))
        return hashlib.sha256(json.dumps([values, more], sort_keys=True).encode()).hexdigest()

    @property
    def present(self) -> list[str]:
        """The commits whose files may be in the folder."""
        return [*(each.commit for each in self.history[-1:]), *self.unfinished]

    # ---- Commits ----

    def tree(self, commit: str) -> Path:
        return self.home / "commits" / commit

    def keep(self, upload: Path, commit: str, ignored: str) -> None:
        if not self.tree(commit).exists():
            ignore = shutil.ignore_patterns(ignored, "unpacked-*")
            with _whole_folder(self.tree(commit)) as partial:
                shutil.copytree(upload, partial, symlinks=True, ignore=ignore, dirs_exist_ok=True)
        if not (self.code / commit).exists():
            with _whole_folder(self.code / commit) as partial:
                for name in CODE:
                    if (upload / name).is_dir():
                        shutil.copytree(upload / name, partial / name, symlinks=True)
                    else:
                        (partial / name).mkdir()
                for name in BESIDE_THE_CODE:
                    (partial / name).symlink_to(f"/opt/airflow/{name}")

    def prune(self) -> None:
        wanted = {*(each.commit for each in self.history), *self.unfinished, self.current.resolve().name, "current"}
        for upload in self.home.glob("upload.*"):
            with suppress(OSError):  # Its deploy has just removed it.
                if upload.stat().st_mtime < time.time() - 86400:
                    shutil.rmtree(upload)
        for folder in (*self.home.glob("commits/*"), *self.home.glob("code/*")):
            if folder.name not in wanted:
                with _opened(folder) as held:
                    if _take(held):  # Else a task of that commit still runs.
                        shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}.{time.time_ns()}")))

    def files(self, commit: str) -> Files:
        """Those that are copied into the folder."""
        tree, found = self.tree(commit), {}
        for name, path in _listing(tree).items():
            if name.partition("/")[0] not in NEVER_WRITTEN:
                if not path.is_file():
                    raise Problem(f"{name} is a link to no file. Only dags/ and include/ can hold such links.")
                found[name] = path.read_bytes()
        return found

    def _installed(self, commit: str) -> Files:
        return {
            name: decisions.mounting_commits(name, content.decode()).encode()
            if COMPOSE_FILE.fullmatch(name)
            else content
            for name, content in self.files(commit).items()
        }

    def code_of(self, commit: str) -> dict[str, Path]:
        return {name: path for name, path in _listing(self.code / commit).items() if name not in BESIDE_THE_CODE}

    def versions(self, commit: str) -> dict[str, str]:
        names = ("requirements/airflow.txt", "docker-compose.yml")
        return decisions.versions(*((self.tree(commit) / name).read_text("utf-8") for name in names))

    # ---- Switching ----

    def change(self, release: Release) -> Change:
        """Working it out changes nothing."""
        new, known = self._installed(release.commit), [self._installed(commit) for commit in self.present]
        names = {name for each in (new, *known) for name in each}
        found = {name: (self.root / name).read_bytes() for name in names if (self.root / name).is_file()}
        edited = [name for name in found if all(found[name] != each.get(name) for each in (new, *known))]
        plan = Plan(
            "",
            write={name: content for name, content in new.items() if found.get(name) != content},
            remove=sorted(found.keys() - new.keys()),
            kept_aside={name: free_place(self.root, name) for name in edited},
        )
        for path in (path for path in self.root.glob("*compose*.y*ml") if path.name not in names):
            if decisions.mounting_commits(path.name, text := path.read_text("utf-8")) != text:
                raise Problem(f"The server's own {path.name} mounts dags/ or include/. Put that file into git.")
        now, code = self.code_of("current"), self.code_of(release.commit)
        written = {name for name, path in code.items() if name not in now or _content(path) != _content(now[name])}
        kept = decisions.is_kept_in_memory({name: _content(code[name]) for name in written}, new)
        return Change(plan, self._env(release), written, now.keys() - code.keys(), kept)

    def _env(self, release: Release) -> str:
        text = env_file.read(self.root)
        lines = {} if self.worker else targets.read(self.tree(release.commit), release.target).lines
        if not (words := re.findall(r"[a-z0-9]+", self.project(env_file.with_block(text, lines)))):
            raise Problem(f"Compose cannot name a project after {self.root}. Put a-z or 0-9 in the folder's name.")
        # Two targets on one machine must not share images.
        return env_file.with_block(text, {"IMAGE_PREFIX": f"IMAGE_PREFIX={'-'.join(words)}"} | lines)

    def project(self, env: str) -> str:
        """The Compose project, if that were in .env."""
        return Stack(self.root, {"COMPOSE_PROJECT_NAME": env_file.values(env).get("COMPOSE_PROJECT_NAME", "")}).project

    def make_folders(self, settings: dict[str, str]) -> None:
        """Docker would make them root's, and Airflow's user must be able to read the first two."""
        for name in ("config", "plugins", settings.get("BACKUP_DIR"), settings.get("INCOMING_DIR")):
            (self.root / (name or "")).mkdir(parents=True, exist_ok=True)
        for name in ("backups", "incoming"):
            (self.root / name).mkdir(exist_ok=True)

    @contextmanager
    def staged(self, release: Release, change: Change) -> Iterator[Path]:
        """An ordinary deployment of the commit, with this server's settings and own files, to try it in."""
        self.make_folders(env_file.values(change.env))
        with files.staged(self.root, Plan("", self.files(release.commit), change.plan.remove)) as stage:
            env_file.write(stage, change.env)
            for name in CODE:
                (stage / name).unlink(missing_ok=True)
                (stage / name).symlink_to(self.code / release.commit / name)
            yield stage

    def switch(self, release: Release, change: Change) -> None:
        self.make_folders(env_file.values(change.env))
        env_file.write(self.root, self._env(release))  # Anew: someone may have added a secret during the build.
        files.apply(self.root, change.plan)
        for name, place in change.plan.kept_aside.items():
            print(f"{name} had been changed on the server. That version is kept there as {place}.")
        # Airflow, the keeper and `stack up` tell a changed file by its time.
        for name, path in self.code_of(release.commit).items():
            stamp = time.time_ns() if name in change.code_written else (self.current / name).lstat().st_mtime_ns
            os.utime(path, ns=(stamp, stamp), follow_symlinks=False)
        _link(self.current, release.commit)
        for name in CODE:
            _link(self.root / name, f".deploy/code/current/{name}")
        release.at = release.at or datetime.now(timezone.utc).isoformat()
        write_whole(self.root / SHOWN, json.dumps(asdict(release)).encode())

    @contextmanager
    def between_tasks(self, change: Change) -> Iterator[str]:
        """A task is given its own commit's folder, unless its code spells out /opt/airflow/dags. Then new tasks are
        held back, and the running ones awaited. Gives what is wrong if they have not ended in time."""
        code = self.code_of("current") if change.code_written or change.code_removed else {}
        scripts = (name for name in code if name.endswith((".py", ".sh", ".yml", ".yaml")))
        culprit = next((name for name in scripts if decisions.FIXED_PATH.search(_content(code[name]))), None)
        with ExitStack() as held:
            ended = True
            if culprit:
                print(f"Letting running tasks end first, since {culprit} names its files by a fixed path")
                fcntl.flock(held.enter_context(_opened(self.code)), fcntl.LOCK_EX)
                current, deadline = held.enter_context(_opened(self.current)), time.monotonic() + TASK_PATIENCE
                while not (ended := _take(current)) and time.monotonic() < deadline:
                    time.sleep(0.1)
            advice = "Try again later. Files that are found from Path(__file__) need no wait."
            yield "" if ended else f"Tasks are still running after {TASK_PATIENCE:g} s. {advice}"


def _listing(folder: Path) -> dict[str, Path]:
    paths = (path for path in folder.resolve().rglob("*") if path.is_symlink() or not path.is_dir())
    return {path.relative_to(folder.resolve()).as_posix(): path for path in paths}


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else bytes(path.readlink())


def _link(path: Path, target: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)
    partial.symlink_to(target)
    partial.replace(path)


@contextmanager
def _whole_folder(folder: Path) -> Iterator[Path]:
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(folder)


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    held = os.open(folder, os.O_RDONLY)
    try:
        yield held
    finally:
        os.close(held)


def _take(held: int) -> bool:
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
