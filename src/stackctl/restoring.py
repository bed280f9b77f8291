"""Putting a backup file back: stopping the stack, handing the file to a container, and starting again."""

import contextlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from stackctl import backups, dotenv, starting
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack

OF_THIS_MACHINE = ("AIRFLOW_PORT", "AIRFLOW_URL")
UNCHANGED = "Nothing was changed."  # The container says so too, if it is sure.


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
    saved_settings = described["settings"] if "metadata" in parts else {}
    with _stopped(stack, start_afterwards=start), _settings_taken_over(stack, saved_settings):
        try:
            if stack.run_once("secrets", check=False).returncode:  # As when the data is there and the vault is not.
                _with_backup(stack, path, "restore-lost-keys")
                stack.run_once("secrets")
            stack.compose("up", "--detach", "--no-deps", "postgres", **QUIET)
        except Problem as problem:
            raise Problem(f"{problem}\n{UNCHANGED}") from None
        print("Restoring")
        options = [] if safety_backup else ["--no-safety-backup"]
        done = _with_backup(stack, path, "restore", ",".join(parts), *options)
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


@contextlib.contextmanager
def _settings_taken_over(stack: Stack, saved: Mapping[str, str | None]) -> Iterator[None]:
    """Written first, because a restore may be finished by the next start, without this command."""
    taken, others = missing_settings(saved, stack.settings)
    env_file = stack.root / ".env"
    before = env_file.read_bytes() if env_file.exists() else b""
    if taken:
        dotenv.remember(stack.root, taken, "As in the backup that was restored.")
        print(f"Added to .env, as the backup has them: {', '.join(taken)}")
    if others:
        print(f"The backup's stack had settings that .env lacks: {', '.join(others)}. See docs/backups.md.")
    try:
        yield
    except Problem as problem:
        if taken and UNCHANGED in str(problem):
            env_file.write_bytes(before)
        raise


def _with_backup(stack: Stack, path: Path, *arguments: str) -> CompletedProcess[str]:
    with path.open("rb") as file:
        return stack.run_once("backup", "python", "-m", "stackops.backup", *arguments, stdin=file)
