"""Tries the stack's connections as a task would, for `scripts/stack doctor`. The last line is JSON.

The arguments are the hosts of stand-ins that are switched off. A connection to one of them is not in use.
"""

import asyncio
import json
import logging
import os
import sys
from collections.abc import Callable

import psycopg
import psycopg2
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException

from stackkit.airflow_compat import databricks_provider
from stackkit.databricks.probe import problem_with
from stackkit.intake.delivery import Finder
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Denied, Unreachable

SECONDS = "10"


def warehouse(conn_id: str) -> str | None:
    try:
        PostgresHook(conn_id).get_first("SELECT 1")
    except (psycopg.Error, psycopg2.Error) as error:
        return str(error).strip().partition("\n")[0]
    return None


def sftp(conn_id: str) -> str | None:
    async def look() -> None:
        async with open_store("/", conn_id) as server:
            await Finder(server).stat(".")

    try:
        asyncio.run(look())
    except (Unreachable, Denied) as error:
        return str(error)
    return None


# Each returns what is wrong, or None. With it, the settings that the connection is written from.
PROBES: dict[str, tuple[Callable[[str], str | None], str]] = {
    "warehouse": (warehouse, "WAREHOUSE_URL"),
    "sftp_default": (sftp, "SFTP_*"),
    "databricks_default": (problem_with, "DATABRICKS_*"),
}


def examine(conn_id: str, switched_off: list[str]) -> dict[str, str]:
    probe, settings = PROBES[conn_id]
    fix = f"See that its server runs. Correct {settings} in .env, or the connection under Admin > Connections."
    try:
        if BaseHook.get_connection(conn_id).host in switched_off:
            return {"conn_id": conn_id, "what": "not in use", "fix": ""}
        problem = probe(conn_id)
    except AirflowNotFoundException:
        problem, fix = "It does not exist.", "Add it under Admin > Connections."
    except Exception as error:  # Its text may quote a secret.
        problem = f"It cannot be used ({type(error).__name__})."
    return {"conn_id": conn_id, "what": problem or "works", "fix": fix if problem else ""}


def main() -> None:
    logging.disable(logging.CRITICAL)
    databricks_provider.read_connections_from_the_database()
    os.environ.update(INTAKE_LOOK_TIMEOUT=SECONDS, PGCONNECT_TIMEOUT=SECONDS)
    print(json.dumps([examine(conn_id, sys.argv[1:]) for conn_id in PROBES]))


if __name__ == "__main__":
    main()
