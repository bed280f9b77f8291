"""Moves a deployment and its stack to this release, or back."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timezone
from pathlib import Path

from stackctl import backups, building, docker, images, locking, preparing, rehearsal, restoring, starting
from stackctl.errors import Problem
from stackctl.scaffold.docker_files import ARCHIVE
from stackctl.stack import Stack
from stackctl.upgrade import files
from stackctl.upgrade.plan import LOCK, Plan

KEPT = 3
BACKUP = "backup.tar"


def upgrade(stack: Stack, plan: Plan) -> bool:
    """Returns whether the stack runs. One that was stopped stays so."""
    preparing.check(stack)
    was_running = any(each.up for each in stack.containers() if each.service.startswith("airflow-"))
    workers = starting.worker_count(stack)
    folder = _history(stack) / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}-from-{plan.version}"
    with files.staged(stack.root, plan) as stage:
        # Under other names, so that a refused upgrade leaves this deployment's images as they are.
        names = {"COMPOSE_PROJECT_NAME": stack.project, "IMAGE_PREFIX": images.name(stack, "next")}
        new = Stack(stage, names | images.ensure_bases(stack))
        try:
            print("Building the new images (some minutes)")
            locking.lock(stage, [])
            plan.write[LOCK] = (stage / LOCK).read_bytes()
            building.build(new, preparing.to_build(new))
            with_data = has_data(stack)
            with backups.postgres_running(new) if with_data else nullcontext():
                rehearsal.rehearse(new, airflow=True, dags=True)
            folder.mkdir(mode=0o700, parents=True)
            if with_data:
                _stop_and_back_up(stack, new, folder)
            files.remember(stack.root, plan, folder)
            with _with_a_way_on():
                files.apply(stack.root, plan)
                preparing.prepare(stack)
        finally:
            docker.run("rmi", *(images.name(new, each) for each in ("airflow", *preparing.to_build(new))), check=False)
    for old in sorted(_history(stack).glob("*-from-*"))[:-KEPT]:
        shutil.rmtree(old)
    if was_running:
        with _with_a_way_on():
            starting.start(stack, workers)
    return was_running


@contextmanager
def _with_a_way_on() -> Iterator[None]:
    try:
        yield
    except (Problem, OSError, KeyboardInterrupt) as error:
        advice = "Run `stack upgrade` again and then `scripts/stack up`, or go back with: stack upgrade --undo"
        raise Problem(f"{error}\nThe upgrade did not finish. {advice}") from None


def last_upgrade(stack: Stack) -> Path:
    if not (found := _upgrades(stack)):
        raise Problem(f"There is no upgrade to undo in {_history(stack)}.")
    return found[-1]


def undo(stack: Stack, folder: Path, plan: Plan, lock: int) -> None:
    was_running, workers = any(each.up for each in stack.containers()), starting.worker_count(stack)
    if (folder / BACKUP).exists() and (stack.root / ARCHIVE).exists():
        preparing.prepare(stack)
        restoring.restore(stack, folder / BACKUP, start=False)
    starting.take_down(stack)
    files.apply(stack.root, plan)
    (folder / files.RECORD).unlink()
    if was_running:
        os.close(lock)
        if subprocess.run([sys.executable, stack.root / "scripts/stack", "up", f"--workers={workers}"]).returncode:
            raise Problem("The files and the databases are back, but the stack did not start. The cause is above.")


def _stop_and_back_up(stack: Stack, new: Stack, folder: Path) -> None:
    """The backup comes after the last task has ended, so that going back to it loses nothing."""
    running = [each.id for each in stack.containers() if each.up]
    print("Stopping Airflow, once running tasks have ended")
    try:
        starting.stop_airflow(stack)
        print(f"Backed up to {backups.write(new, folder / BACKUP)}")
    except BaseException:
        shutil.rmtree(folder)
        if running:
            docker.run("start", *running)
        raise


def has_data(stack: Stack) -> bool:
    """A check before the first start makes the volumes too, but leaves them empty."""
    volume = f"--volume={stack.project}_vault:/vault:ro"
    if docker.run("volume", "inspect", f"{stack.project}_vault", check=False).returncode:
        return False
    base = images.ensure_bases(stack)["BASE_IMAGE"]
    return docker.run("run", "--rm", volume, base, "test", "-e", "/vault/vault.json", check=False).returncode == 0


def _history(stack: Stack) -> Path:
    return backups.folder(stack) / "upgrade"


def _upgrades(stack: Stack) -> list[Path]:
    return sorted(path.parent for path in _history(stack).glob(f"*/{files.RECORD}"))
