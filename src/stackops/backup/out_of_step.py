"""When one database is restored alone, the metadata is told which runs no longer match the warehouse.

Each `after_` function returns SQL for the metadata database, to be committed with the restore. The keeper reads what
it writes, and runs those periods again. Where nobody can tell which they are, it shows all of them as unknown.
"""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import psycopg
from psycopg import sql

from stackops import databases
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
JUDGE_ALL_AGAIN = """
DO $$ BEGIN IF to_regclass('stackkit.judged_dags') IS NOT NULL THEN DELETE FROM stackkit.judged_dags; END IF; END $$;
"""
HISTORY_LOST = f"""
INSERT INTO stackkit.progress VALUES ('history lost', now()) ON CONFLICT (name) DO UPDATE SET up_to = now();
{JUDGE_ALL_AGAIN}"""
WHAT_NOW = """What ran between the backup and now is not known, so the earlier days show as unknown. Do one of these:
  run a DAG's days again:                          scripts/stack backfill DAG --stale
  if none was cleared or backfilled in that time:  scripts/stack restore --trust-history"""


def after_warehouse(taken_at: datetime, metadata_url: str) -> str:
    with databases.connect(metadata_url, what="the metadata database") as metadata:
        if not has_table(metadata, "stackkit.applied"):
            return ""  # A new stack, where nothing has run.
    return _script(_inserts("restores", [("warehouse", taken_at, datetime.now(UTC))]))


def after_both(taken_at: datetime) -> str:
    """They match. But they will not, if the metadata alone is then restored to a later backup."""
    return _script(_inserts("restores", [("both", taken_at, datetime.now(UTC))]))


def after_metadata(taken_at: datetime, metadata_url: str, same_stack: bool) -> str:
    now = datetime.now(UTC)
    statements = _inserts("restores", [("metadata", taken_at, now)])
    # After an error it is lost or broken.
    with databases.connect(metadata_url, what="the metadata database") as metadata, contextlib.suppress(psycopg.Error):
        if same_stack and _existed_at(metadata, taken_at):
            # What earlier restores said must not be lost with the database.
            for part, *times in _since(metadata, "restores", taken_at):
                statements += _inserts("restores", [("warehouse" if part == "both" else part, *times)])
            ran = [(*run, now) for run in runs_active_since(metadata, taken_at)]
            statements += _inserts("forgotten_runs", [*_since(metadata, "forgotten_runs", taken_at), *ran])
            lost_before = "SELECT 1 FROM stackkit.progress WHERE name = 'history lost' AND up_to > %s"
            if not metadata.execute(lost_before, [taken_at]).fetchone():
                return _script(statements)
    return _script(statements + HISTORY_LOST)


def trust_history(metadata_url: str) -> str:
    with databases.connect(metadata_url, what="the metadata database") as metadata, metadata.transaction():
        metadata.execute("SELECT pg_advisory_xact_lock(hashtext('stackkit.periods'))")  # Between the keeper's rounds.
        if not metadata.execute("DELETE FROM stackkit.progress WHERE name = 'history lost'").rowcount:
            return "No restore has left a day unknown."
        metadata.execute(JUDGE_ALL_AGAIN)
    return "The days from before the restore show as they did in the backup."


def _script(statements: str) -> str:
    """The backup from before an existing Airflow's database was taken over has no schema of ours."""
    return f"DO $all$ BEGIN IF to_regnamespace('stackkit') IS NOT NULL THEN {TABLES}{statements} END IF; END $all$;"


def _existed_at(metadata: psycopg.Connection, moment: datetime) -> bool:
    """False for a database that a start has made anew, in place of a lost one."""
    return bool(metadata.execute("SELECT 1 FROM stack_migrations WHERE applied_at <= %s", [moment]).fetchone())


def _since(metadata: psycopg.Connection, table: str, moment: datetime) -> list[Any]:
    if not has_table(metadata, f"stackkit.{table}"):
        return []
    query = sql.SQL("SELECT * FROM stackkit.{} WHERE restored_at > %s").format(sql.Identifier(table))
    return metadata.execute(query, [moment]).fetchall()


def _inserts(table: str, rows: Iterable[Any]) -> str:
    insert = sql.SQL("INSERT INTO stackkit.{} VALUES ({}, {}, {});\n")
    return "".join(insert.format(sql.Identifier(table), *row).as_string() for row in rows)
