"""Putting a backup file back: stopping the stack, handing the file to a container, and starting again."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from stackctl import backups, dotenv, starting
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack

OF_THIS_MACHINE = ("AIRFLOW_PORT", "AIRFLOW_URL")


def describe(stack: Stack, path: Path) -> dict[str, Any]:
    """Check the whole file, and return when it was taken and what it holds."""
    try:
        return json.loads(_with_backup(stack, path, "describe").stdout)
    except Problem as problem:
        raise Problem(f"{problem} Nothing was changed.") from None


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
    was_running = backups.is_up(stack, "airflow-scheduler")
    print("Stopping the stack, once running tasks have ended")
    workers = starting.take_down(stack)
    try:
        if stack.run_once("secrets", check=False).returncode:  # As it does if the data is there and the vault is not.
            _with_backup(stack, path, "restore-lost-keys")
            stack.run_once("secrets")
        stack.compose("up", "--detach", "--no-deps", "postgres", **QUIET)
        print("Restoring")
        options = [] if safety_backup else ["--no-safety-backup"]
        done = _with_backup(stack, path, "restore", ",".join(parts), *options)
    except Problem as problem:
        if not was_running:
            raise
        print(problem, file=sys.stderr)
        starting.start(stack, workers)
        raise Problem("The restore failed, as is said above. The stack is running again.") from None
    print(done.stdout + done.stderr, end="")
    if "metadata" in parts:
        _take_over_settings(stack, described["settings"])
    if start:
        starting.start(stack, workers)


def restore_keys(stack: Stack, path: Path, *, start: bool = True) -> None:
    print("Stopping the stack, once running tasks have ended")
    workers = starting.take_down(stack)
    _with_backup(stack, path, "restore-keys")
    if start:
        starting.start(stack, workers)


def _take_over_settings(stack: Stack, saved: Mapping[str, str | None]) -> None:
    taken, others = missing_settings(saved, stack.settings)
    if taken:
        dotenv.remember(stack.root, taken, "As in the backup that was restored.")
        print(f"Added to .env, as the backup had them: {', '.join(taken)}")
    if others:
        print(f"The backup's stack had settings that .env lacks: {', '.join(others)}. See docs/backups.md.")


def _with_backup(stack: Stack, path: Path, *arguments: str) -> CompletedProcess[str]:
    with path.open("rb") as file:
        return stack.run_once("backup", "python", "-m", "stackops.backup", *arguments, stdin=file)
