"""Finding and running Postgres' own tools."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from stackops.errors import Problem

NEWEST = 18  # Whose tools the Dockerfile can add.


def libpq(url: str) -> tuple[str, dict[str, str]]:
    """A connection string and an environment for Postgres' tools, with no password on the command line."""
    parts = {key: str(value) for key, value in conninfo_to_dict(url).items()}
    password = parts.pop("password", "")
    return make_conninfo("", **parts), os.environ | {"PGPASSWORD": password}


def tools(version: int) -> Path:
    """The first folder on PATH whose tools can handle this major version of Postgres."""
    for folder in map(Path, os.get_exec_path()):
        if (folder / "pg_dump").is_file() and _version_of(folder) >= version:
            return folder
    advice = "Set NEWER_POSTGRES=true and run scripts/stack up" if version <= NEWEST else "Upgrade the stack"
    raise Problem(f"This needs the tools of Postgres {version}, which the image lacks. {advice}.")


def major_version(connection: psycopg.Connection) -> int:
    return connection.info.server_version // 10_000


def run(command: Sequence[str | Path], environment: dict[str, str] | None = None) -> str:
    """What a tool prints. If it fails, its message becomes a Problem."""
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Problem(done.stderr.strip() or f"{Path(command[0]).name} ended with {done.returncode}.")
    return done.stdout


@functools.cache
def _version_of(folder: Path) -> int:
    return int(re.findall(r"\d+", run([folder / "pg_dump", "--version"]))[0])
