"""The migrations, and the sources' tables as those leave them. Only the twins' warehouse is written to, and undone."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import cast

import psycopg
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk.exceptions import AirflowNotFoundException

import stackkit
from stackops import migrations
from stackops.check import sources
from stackops.check.findings import Finding, Unchecked
from stackops.check.known import Known
from stackops.check.parsing import Folder
from stackops.check.sources import Load

UNUSABLE = (psycopg.Error, AirflowNotFoundException)
TABLES = "Whether the sources fit their tables."


def against_the_warehouse(folder: Folder, known: Known) -> Iterator[Finding | Unchecked]:
    roots, loads = [Path(stackkit.__file__).parent, folder.path], list(sources.loads(folder))
    try:
        own = migrations.readable([folder.path])
        if known.database:
            yield from _on_the_stack(folder, roots, loads)
            return
    except migrations.MigrationFailed as error:
        yield Finding("migration", folder.shown(error.path), None, None, error.problem, error.fix)
        if loads:
            yield Unchecked("source", None, TABLES, "A migration is wrong.")
        return
    if own:
        yield Unchecked("migration", None, "Whether the migrations run.")
    if loads:
        yield Unchecked("source", None, TABLES)


def _on_the_stack(folder: Folder, roots: list[Path], loads: list[Load]) -> Iterator[Finding | Unchecked]:
    try:
        with _connect("warehouse") as db:
            if not migrations.pending(db, roots):  # Which refuses one that was edited after it had run.
                yield from _in_their_own_databases(folder, loads)
                return
    except UNUSABLE as error:
        yield Unchecked("migration", None, "Whether a migration was edited after it had run.", _why("warehouse", error))
    try:
        with _connect("warehouse_test") as scratch, migrations.rehearsed(scratch, roots) as stopped_at:
            if stopped_at:
                what = "Whether it and the later migrations run, and the sources fit their tables."
                why = "It waits for a lock, or cannot be tried and undone."
                yield Unchecked("migration", folder.shown(stopped_at), what, why)
                return
            # A table that no migration makes can only be in the real warehouse.
            migrated = [each for each in loads if each.conn_id == "warehouse" and sources.has_table(scratch, each)]
            for load in migrated:
                yield from sources.misfits(scratch, load, folder, has_all_tables=False)
    except UNUSABLE as error:
        what = "Whether the migrations run, and the sources fit their tables."
        yield Unchecked("migration", None, what, _why("warehouse_test", error))
    else:
        yield from _in_their_own_databases(folder, [each for each in loads if each not in migrated])


def _in_their_own_databases(folder: Folder, loads: list[Load]) -> Iterator[Finding | Unchecked]:
    for conn_id in dict.fromkeys(load.conn_id for load in loads):
        try:
            with _connect(conn_id) as db, db.transaction(force_rollback=True):
                db.execute("SET TRANSACTION READ ONLY; SET LOCAL lock_timeout = '5s'")
                for load in (each for each in loads if each.conn_id == conn_id):
                    yield from sources.misfits(db, load, folder, has_all_tables=True)
        except UNUSABLE as error:
            yield Unchecked("source", None, TABLES, _why(conn_id, error))


def _connect(conn_id: str) -> AbstractContextManager[psycopg.Connection]:
    db = cast(psycopg.Connection, PostgresHook(conn_id).get_conn())
    db.autocommit = True
    return closing(db)


def _why(conn_id: str, error: Exception) -> str:
    return f"The connection {conn_id} cannot be used: {error}".splitlines()[0]
