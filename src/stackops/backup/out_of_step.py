"""When one database is restored alone, the metadata is told which runs no longer match the warehouse.

The keeper reads these tables, and runs those periods again.
"""

from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg import sql

from stackops.airflow_compat.stored_state import runs_active_since
from stackops.databases import has_table

# A backup from before these tables existed is migrated only at the next start.
TABLES = """
CREATE TABLE IF NOT EXISTS stackkit.restores (
    part text NOT NULL, taken_at timestamptz NOT NULL, restored_at timestamptz NOT NULL
);
CREATE TABLE IF NOT EXISTS stackkit.forgotten_runs (
    dag_id text NOT NULL, logical_date timestamptz NOT NULL, restored_at timestamptz NOT NULL
);
"""


def record(part: str, taken_at: datetime, metadata_url: str) -> str:
    """SQL for the metadata database, to be committed with the restore of `part`."""
    now = datetime.now(UTC)
    rows: dict[str, list[Any]] = {"restores": [(part, taken_at, now)], "forgotten_runs": []}
    if part == "warehouse":
        with psycopg.connect(metadata_url) as metadata:
            if not has_table(metadata, "stackkit.applied"):
                return ""  # A new stack, where nothing has run.
    else:
        try:
            with psycopg.connect(metadata_url, autocommit=True) as metadata:
                for table in rows:  # What earlier restores said must not be lost with the database.
                    if has_table(metadata, f"stackkit.{table}"):
                        query = sql.SQL("SELECT * FROM stackkit.{} WHERE restored_at > %s")
                        rows[table] += metadata.execute(query.format(sql.Identifier(table)), [taken_at]).fetchall()
                rows["forgotten_runs"] += [(*run, now) for run in runs_active_since(metadata, taken_at)]
        except psycopg.Error:
            pass  # It is lost or broken. The ledger of files still tells which days were loaded since.
    insert = sql.SQL("INSERT INTO stackkit.{} VALUES ({}, {}, {});\n")
    return TABLES + "".join(
        insert.format(sql.Identifier(table), *row).as_string() for table, values in rows.items() for row in values
    )
