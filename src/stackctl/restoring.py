"""Putting a backup file back: stopping the stack, handing the file to a container, and starting again."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from stackctl import backups, starting
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack

OF_THIS_MACHINE = ("AIRFLOW_PORT", "AIRFLOW_URL")
UNCHANGED = "Nothing was changed."


def describe(stack: Stack, path: Path) -> dict[str, Any]:
    """Check the whole file, and return when it was taken and what it holds."""
    try:
        return json.loads(_with_backup(stack, path, "describe").stdout)
    except Problem as problem:
        raise Problem(f"{problem} {UNCHANGED}") from None


def default_parts(held: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Others may use an outside warehouse, so it is restored only when it is named."""
    return [part for part in held if not (part == "warehouse" and values.get("WAREHOUSE_URL"))]


def missing_settings(saved: Mapping[str, str | None], values: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Of another stack's settings that .env lacks: those to take over, and the names of the others."""
    missing = {name: value for name, value in saved.items() if name not in (*values, *OF_THIS_MACHINE)}
    taken = {name: value for name, value in missing.items() if value}
    return taken, [name for name, value in missing.items() if value is None]


def restore(
    stack: Stack,
    path: Path,
    *,
    parts: Sequence[str] | None = None,
    start: bool = True,
    safety_backup: bool = True,
    described: dict[str, Any] | None = None,
) -> None:
    """Asks no questions, and needs the images to be built. Without `start`, only Postgres is left running."""
    described = described or describe(stack, path)
    parts = parts or default_parts(described["parts"], stack.settings)
    taken, others = missing_settings(described["settings"] if "metadata" in parts else {}, stack.settings)
    if others:
        print(f"The backup's stack had settings that .env lacks: {', '.join(others)}. See docs/backups.md.")
    with _stopped(stack, start_afterwards=start):
        try:
            if stack.run_once("secrets", check=False).returncode:  # As when the data is there and the vault is not.
                _with_backup(stack, path, "restore-lost-keys")
                stack.run_once("secrets")
            stack.compose("up", "--detach", "--no-deps", "postgres", **QUIET)
        except Problem as problem:
            raise Problem(f"{problem}\n{UNCHANGED}") from None
        print("Restoring")
        options = [] if safety_backup else ["--no-safety-backup"]
        # The container writes to .env: only it knows when there is no way back, and it may outlive this command.
        mounts = [f"{_env_file(stack)}:/deployment.env:z"] if taken else []
        done = _with_backup(stack, path, "restore", ",".join(parts), *options, *taken, mounts=mounts)
        print(done.stdout + done.stderr, end="")


def restore_keys(stack: Stack, path: Path, *, start: bool = True) -> None:
    with _stopped(stack, start_afterwards=start):
        _with_backup(stack, path, "restore-keys")


@contextlib.contextmanager
def _stopped(stack: Stack, *, start_afterwards: bool) -> Iterator[None]:
    """After a failure, a stack that was running is started again."""
    was_running = backups.is_up(stack, "airflow-scheduler")
    print("Stopping the stack, once running tasks have ended")
    workers = starting.take_down(stack)
    try:
        yield
    except Problem as problem:
        if not was_running:
            raise
        print(problem, file=sys.stderr)
        starting.start(stack, workers)
        raise Problem("The restore failed, as is said above. The stack is running again.") from None
    if start_afterwards:
        starting.start(stack, workers)


def _env_file(stack: Stack) -> Path:
    """It must exist, or Docker would mount a new folder in its place."""
    path = stack.root / ".env"
    if not path.exists():
        path.touch(0o600)
        if os.geteuid() == 0:
            os.chown(path, stack.root.stat().st_uid, stack.root.stat().st_gid)
    return path.resolve()


def _with_backup(stack: Stack, path: Path, *arguments: str, mounts: Sequence[str] = ()) -> CompletedProcess[str]:
    command = [*(f"--volume={mount}" for mount in mounts), "backup", "python", "-m", "stackops.backup", *arguments]
    with path.open("rb") as file:
        return stack.run_once(*command, stdin=file)
