"""All that a deploy asks of Docker and Airflow."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stackctl import backups, building, docker, images, preparing, rehearsal, starting
from stackctl.api import ApiError
from stackctl.deploy import decisions
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack
from stackctl.upgrade.steps import has_data

PARSING_PATIENCE = 300


@dataclass(frozen=True)
class Trial:
    dags: list[str]
    new_image: bool


def command(root: Path, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
    """A command of the release that is in that folder, which may not be the one that is running this."""
    return subprocess.run([sys.executable, str(root / "scripts/stack"), *arguments], cwd=root, text=True, **options)


def require(root: Path, *arguments: str, failure: str) -> None:
    if command(root, *arguments).returncode:
        raise Problem(failure)


def is_well(stack: Stack) -> bool:
    return all(fine for _, _, fine in stack.states())


def refuse_anothers_project(stack: Stack) -> None:
    label = '--format={{.Label "com.docker.compose.project.working_dir"}}'
    listing = docker.run("ps", "--all", f"--filter=label=com.docker.compose.project={stack.project}", label)
    if others := [folder for folder in listing.stdout.splitlines() if not Path(folder).is_relative_to(stack.root)]:
        raise Problem(
            f"The stack in {others[0]} has the same Compose project name, {stack.project}. "
            "Choose another DEPLOY_FOLDER, or set COMPOSE_PROJECT_NAME."
        )


@contextmanager
def built(root: Path, stage: Path, *, worker: bool = False) -> Iterator[Stack]:
    """The staged commit with its images, under other names, so that a refusal leaves the live ones as they are."""
    staged = Stack(stage)
    bases = images.ensure_bases(Stack(root, staged.settings))
    new = Stack(stage, bases | {"IMAGE_PREFIX": images.name(staged, "next")})
    services = ["secrets"] if worker else preparing.to_build(new)
    try:
        print("Building the images (some minutes the first time)")
        building.build(new, services)
        yield new
    finally:
        if not worker:  # There the name keeps the layers in the cache, until `join` builds from it.
            names = (images.name(new, each) for each in ("airflow", *services))
            docker.run("rmi", "--no-prune", *names, check=False)  # A corrected commit needs the same layers.


@contextmanager
def tried(root: Path, stage: Path, *, only_code: bool, only_imports: bool, queues: str) -> Iterator[Trial]:
    """Raises if the staged commit would not work. The images' layers stay in the cache until this ends."""
    if only_code:
        yield Trial(_check(Stack(stage), only_imports, queues), new_image=False)
        return
    preparing.check(Stack(stage))
    with built(root, stage) as new:
        with backups.postgres_running(new) if has_data(new) else nullcontext():
            rehearsal.rehearse(new, airflow=True, dags=False)
            dags = _check(new, only_imports, queues)
        yield Trial(dags, bool(starting.image_changes(new)))


def _check(new: Stack, only_imports: bool, queues: str) -> list[str]:
    """`queues` are those of the target's remote workers, which may join only with this commit."""
    print("Checking the DAGs")
    environment = os.environ | new.overrides
    done = command(new.root, "check", f"--queues={queues}", "--json", env=environment, capture_output=True)
    with suppress(ValueError):
        result = json.loads(done.stdout)
        if not done.returncode or (only_imports and all(each["kind"] != "import" for each in result["findings"])):
            return list(result["dags"])
    command(new.root, "check", f"--queues={queues}", env=environment)  # Again, in words.
    raise Problem("`stack check` fails on the server.")


def stop(stack: Stack) -> None:
    print("Stopping Airflow, once running tasks have ended")
    starting.stop_airflow(stack)


def worker_count(stack: Stack) -> int:
    return starting.worker_count(stack)


def start(stack: Stack, workers: int) -> None:
    require(stack.root, "up", *([f"--workers={workers}"] if workers > 1 else []), failure="The stack did not start.")


def wait_until_read(stack: Stack, expected: list[str], changed: set[str], since: float) -> None:
    """Airflow notices most changes by itself, but not one during a parse of the same file."""
    print("Waiting for Airflow to read the DAG files")
    deadline, asked, before = time.monotonic() + PARSING_PATIENCE, 0.0, None
    while behind := decisions.not_yet_read(dags := stack.api.all("/dags", "dags"), expected, changed, since):
        if time.monotonic() > deadline:
            errors = stack.api.all("/importErrors", "import_errors")
            if ours := [each for each in errors if each["bundle_name"] == "dags-folder"]:
                raise Problem(f"Airflow cannot load {ours[0]['filename']}:\n{ours[0]['stack_trace'].strip()}")
            print(f"Airflow has not read these DAGs yet: {', '.join(sorted(behind))}")
            return
        if behind != before and before is not None:
            asked = time.monotonic()
        elif time.monotonic() - asked > 3:
            # A request for any file also makes Airflow list the folder, and so find the new ones.
            for token in {dag["file_token"] for dag in dags if dag["dag_id"] in (*behind, "smoke")}:
                with suppress(ApiError):  # It has been asked for already.
                    stack.api.put(f"/parseDagFile/{token}")
            asked = time.monotonic()
        before = behind
        time.sleep(0.5)


def smoke(stack: Stack) -> None:
    print("Running the smoke test")
    require(stack.root, "smoke", "--unless-busy", failure="The smoke test failed.")


def runs_since(stack: Stack, instant: str) -> list[dict[str, Any]] | None:
    """Those that have ended since then, or are running. None if Airflow cannot say."""
    try:
        ended = stack.api.all("/dags/~/dagRuns", "dag_runs", end_date_gte=instant, state=["success", "failed"])
        running = stack.api.all("/dags/~/dagRuns", "dag_runs", state="running")
    except Problem:
        return None
    return ended + running


def backup_since(stack: Stack, since: float) -> str:
    """The backup that a start takes before it migrates, if it took one."""
    taken = [path for path in backups.folder(stack).glob("before-upgrade-*.tar") if path.stat().st_mtime >= since]
    return str(min(taken, default=""))


def restore(stack: Stack, backup: str) -> None:
    print(f"Restoring {backup}")
    require(stack.root, "restore", backup, "--yes", "--no-start", failure="The backup could not be restored.")


def invitation(stack: Stack, gateway: str) -> str:
    host, _, port = gateway.partition(":")
    with TemporaryDirectory(dir=stack.root / ".deploy") as folder:
        path = Path(folder, "invitation.json")
        options = [host, f"--output={path}", *([f"--port={port}"] if port else [])]
        if command(stack.root, "invite", *options, stdout=subprocess.DEVNULL).returncode:
            raise Problem("The workers could not be invited.")
        return path.read_text()


# ---- On a worker's machine ----


def _remote(root: Path) -> Stack:
    return Stack(root / "remote-worker", {"COMPOSE_PROJECT_NAME": f"{Stack(root).project}-remote"})


def has_joined(root: Path) -> bool:
    return {each.service for each in _remote(root).containers() if each.fine} >= {"airflow-worker", "tunnel"}


def stop_worker(root: Path) -> None:
    starting.stop_airflow(_remote(root))


def join(root: Path, invitation: str, queues: str) -> None:
    with TemporaryDirectory(dir=root / ".deploy") as folder:
        (path := Path(folder, "invitation.json")).write_text(invitation)
        require(root, "join", str(path), f"--queues={queues}", failure="The worker has not joined.")


def leave(root: Path) -> None:
    if _remote(root).containers():
        stop_worker(root)
        _remote(root).compose("down", **QUIET)
