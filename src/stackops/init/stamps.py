"""A stamp of each value that was written to Airflow's database, by which the next start sees what changed."""

import hashlib
import json
from typing import Any

import psycopg

from stackops.databases import has_table


def of(value: Any) -> str:
    # Slow on purpose: some of these values are passwords that a person chose.
    return hashlib.pbkdf2_hmac("sha256", json.dumps(value, sort_keys=True).encode(), b"stack", 20_000).hex()


def read(connection: psycopg.Connection) -> dict[str, str]:
    if not has_table(connection, "stackkit.applied"):
        return {}
    return dict(connection.execute("SELECT name, stamp FROM stackkit.applied").fetchall())


def write(connection: psycopg.Connection, changed: dict[str, str], retired: list[str]) -> None:
    connection.execute("DELETE FROM stackkit.applied WHERE name = ANY(%s)", [retired])
    for name, stamp in changed.items():
        connection.execute(
            "INSERT INTO stackkit.applied VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET stamp = %s",
            [name, stamp, stamp],
        )
