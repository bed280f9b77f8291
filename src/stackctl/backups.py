"""Taking a backup into a file on this machine."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from subprocess import CompletedProcess
from tempfile import NamedTemporaryFile
from typing import Any

from stackctl import docker
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack


def folder(stack: Stack) -> Path:
    return stack.root / stack.settings.get("BACKUP_DIR", "backups")


def is_up(stack: Stack, service: str) -> bool:
    return any(each.service == service and each.up for each in stack.containers())


def call(stack: Stack, *arguments: str, anew: bool = False, **options: Any) -> CompletedProcess[str]:
    """A command of stackops.backup. With `anew` it gets a new container, and so the settings now in .env."""
    run: Callable[..., CompletedProcess[str]] = stack.exec
    if anew or not is_up(stack, "backup"):
        _require_a_start(stack)
        run = stack.run_once
    return run("backup", "python", "-m", "stackops.backup", *arguments, **options)


def write(stack: Stack, target: Path | None, label: str = "manual") -> Path:
    target = target or folder(stack)
    if target.is_dir():
        target /= f"{label}-{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}.tar"
    try:
        # Under another name until it is whole, so that a failure never costs an earlier backup.
        with NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}.", delete=False) as partial:
            try:
                with postgres_running(stack):
                    print(call(stack, "write", stdout=partial).stderr, end="", file=sys.stderr)
                os.fsync(partial.fileno())
                Path(partial.name).replace(target)
            finally:
                Path(partial.name).unlink(missing_ok=True)
    except OSError as error:
        raise Problem(f"Cannot write {target}: {error.strerror}.") from None
    return target


def _require_a_start(stack: Stack) -> None:
    if docker.run("volume", "inspect", f"{stack.project}_vault", check=False).returncode:
        raise Problem("This stack has never been started. Start it with: scripts/stack up")


@contextlib.contextmanager
def postgres_running(stack: Stack) -> Iterator[None]:
    if is_up(stack, "postgres"):
        yield
        return
    _require_a_start(stack)
    stack.compose("up", "--detach", "--no-deps", "postgres", **QUIET)
    try:
        yield
    finally:
        stack.compose("stop", "postgres", **QUIET)
