"""Sources of files that cannot work. What the declaration alone shows is an import error already."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

import psycopg
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import BaseSensorOperator
from psycopg import sql

from stackkit import intake
from stackkit.intake.location import Location, conflicts
from stackkit.intake.operators import FileToParquetOperator, FileToPostgresOperator, LedgerCheckOperator, SourceOperator
from stackops import databases
from stackops.check.findings import Finding, Unchecked
from stackops.check.parsing import Folder, Parsed
from stackops.pipelines.outline import nearest

CHANGE_NO_TABLE = (BaseSensorOperator, EmptyOperator, SourceOperator)
# Each one's name, its type, and whether a new row must bring a value for it. A trigger may fill any.
COLUMNS = """
    SELECT attname, atttypid::regtype::text, attnotnull AND NOT atthasdef AND attidentity = '' AND NOT relhastriggers
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


def conflicting_sources(folder: Folder) -> Iterator[Finding]:
    sensors = [
        (parsed, task_id, Location.from_json(watch))
        for parsed in folder.without_twins()
        for task_id, watch in parsed.outline.watches.items()
    ]
    reasons, reported = conflicts(location for *_, location in sensors), set()
    for parsed, task_id, location in sensors:
        if (reason := reasons.get(location.name)) and reason not in reported:
            reported.add(reason)
            problem, _, fix = reason.rpartition(". ")
            yield Finding("source", parsed.file, parsed.dag.dag_id, task_id, f"{problem}.", fix)


class Load(NamedTuple):
    parsed: Parsed
    task: FileToPostgresOperator

    @property
    def conn_id(self) -> str:
        return self.task.source.warehouse_conn_id

    @property
    def table(self) -> sql.Identifier:
        return sql.Identifier(*self.task.source.table.split("."))

    def finding(self, problem: str, fix: str) -> Finding:
        return self.parsed.finding("source", self.task, f"The source {self.task.source.name} {problem}", fix)


def loads(folder: Folder) -> Iterator[Load]:
    for parsed in folder.without_twins():
        yield from (Load(parsed, task) for task in parsed.dag.tasks if isinstance(task, FileToPostgresOperator))


def incomplete_sources(folder: Folder) -> Iterator[Finding]:
    for load in loads(folder):
        for check in (Path(each) for each in load.task.source.checks if not Path(each).is_file()):
            problem = f"has the check {folder.shown(check.absolute())}, but there is no such file."
            yield load.finding(problem, f'Give its whole path, as in Path(__file__).parent / "{check.name}".')
    for parsed in folder.without_twins():
        for task in (each for each in parsed.dag.tasks if isinstance(each, FileToParquetOperator)):
            if not any(isinstance(each, LedgerCheckOperator) for each in task.get_flat_relatives(upstream=False)):
                problem = "Nothing would move this archive into place."
                yield parsed.finding("source", task, problem, f"Put the source's check() after {task.task_id}.")


def has_table(db: psycopg.Connection, load: Load) -> bool:
    return databases.has_table(db, load.table.as_string(db))


def misfits(
    db: psycopg.Connection, load: Load, folder: Folder, *, has_all_tables: bool
) -> Iterator[Finding | Unchecked]:
    """No query here reads a row. The twins' warehouse lacks the tables that were made by hand."""
    source = load.task.source
    if not databases.has_table(db, "intake_versions"):
        fix = f"Run the files in {Path(intake.__file__).with_name('migrations')} there."
        yield load.finding(f"loads through {load.conn_id}, whose database lacks the ledger's tables.", fix)
    elif has_table(db, load):
        yield from list(_wrong_columns(db, load)) or _wrong_queries(db, load, folder, has_all_tables)
    elif all(isinstance(task, CHANGE_NO_TABLE) for task in load.task.get_flat_relatives(upstream=True)):
        fix = "Correct table=, or create the table in a file under migrations/. Capitals in its name count."
        yield load.finding(f"loads into {source.table}, but there is no such table.", fix)
    else:
        what = f"Whether the source {source.name} fits its table."
        yield Unchecked("source", load.parsed.file, what, f"{source.table} does not exist, but a task may create it.")


def _wrong_columns(db: psycopg.Connection, load: Load) -> Iterator[Finding]:
    source, rows = load.task.source, db.execute(COLUMNS, [load.table.as_string(db)]).fetchall()
    types, filled = {name: kind for name, kind, _ in rows}, [source.partition, *source.layout.names]
    for name in (each for each in filled if each not in types):
        problem = f"fills the column {name!r}, which {source.table} lacks.{nearest(name, types.keys() - filled)}"
        yield load.finding(problem, "Correct the name, or add the column in a new migration.")
    if set(filled) <= types.keys():
        for name in (name for name, _, needed in rows if needed and name not in filled):
            problem = f"does not fill the column {name!r} of {source.table}, which is NOT NULL and has no default."
            yield load.finding(problem, "Add a Column for it, or give it a default in a new migration.")
    if source.location.hourly and types.get(source.partition) == "date":
        problem = f"has a file for each hour, but its partition {source.partition!r} is a date."
        yield load.finding(problem, "Make that column a timestamptz in a new migration.")


def _wrong_queries(
    db: psycopg.Connection, load: Load, folder: Folder, has_all_tables: bool
) -> Iterator[Finding | Unchecked]:
    source, period = load.task.source, datetime.now(UTC) if load.task.source.location.hourly else date.today()
    total = sql.SQL("SELECT sum(({})::numeric) FROM {}").format(sql.SQL(source.total or "0"), load.table)
    queries = [("a total", total.as_bytes(db), None, "Write total= in SQL, with the names of the table's columns.")]
    fix = "Correct the query. It may use %(period)s. Write any other % as %%."
    checks = [
        (f"a check, {folder.shown(file.absolute())},", file.read_bytes(), {"period": period}, fix)
        for file in map(Path, source.checks)
        if file.is_file()
    ]
    for what, query, values, fix in (*queries, *checks):
        try:
            with db.transaction(force_rollback=True):
                # For a binary result Postgres takes one statement only, so nothing behind a semicolon runs.
                db.execute(b"EXPLAIN " + query, values, binary=True)
        except (psycopg.ProgrammingError, psycopg.DataError) as error:
            cause = error.diag.message_primary or str(error)
            may_be_elsewhere = isinstance(error, psycopg.errors.UndefinedTable) and not has_all_tables
            if may_be_elsewhere or "multiple commands" in cause:
                question = f"Whether the source {source.name} has {what} that runs."
                yield Unchecked("source", load.parsed.file, question, f"Trying it gave: {cause}")
            else:
                yield load.finding(f"has {what} that cannot run: {cause}", fix)
