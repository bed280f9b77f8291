"""Replaces a period's rows with those of its file, in one transaction."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from filecmp import cmp
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Any

import psycopg
from psycopg import Connection, sql

from stackkit.facts import LONGEST_VALUE
from stackkit.intake import ledger, versions
from stackkit.intake.declaration import Declaration
from stackkit.intake.fetch import current_version, fetch
from stackkit.intake.location import ExpectedFile
from stackkit.intake.reading import RefusedFile, copy_file
from stackkit.intake.reading.postgres import cause_of
from stackkit.intake.replacing import accepted_version, objection
from stackkit.intake.versions import Version

if TYPE_CHECKING:
    from stackkit.periods import Period


class OutOfStep(Exception):
    """The table does not hold what the ledger says."""


def load(
    db: Connection, source: Declaration, period: Period, run: tuple[str, str] | None = None, scratch: bool = False
) -> int:
    """Return the number of rows. A refused file leaves a ledger entry and its copy, and changes nothing else.

    In a twin's `scratch` database, what an earlier test left is not worth protecting from a shorter file.
    """
    expected = source.location.expected(period)
    if conflict := ledger.conflict_of(db, source.name):
        raise OutOfStep(conflict)
    fetch(db, expected)
    with db.transaction():
        ledger.lock(db, expected)
        version = current_version(db, expected)  # Another run may have fetched a newer one since.
        left_out: list[int] = []
        try:
            if (found := objection(db, expected, version)) and not (scratch and found.outcome == "broken_resend"):
                raise RefusedFile(found.detail)
            with db.transaction():
                _replace(db, source, period, version, left_out)
        except RefusedFile as error:
            refusal = error
            ledger.record(db, expected, "refused", version, run=run, detail=str(error))
        else:
            rows, total = _measure(db, source, expected)
            ledger.record(
                db, expected, "loaded", version, row_count=rows, total=total, lines_left_out=len(left_out), run=run
            )
            return rows
    raise refusal


def _replace(db: Connection, source: Declaration, period: Period, version: Version, left_out: list[int]) -> None:
    expected = source.location.expected(period)
    if (replaced := accepted_version(db, expected)) and replaced.id != version.id:
        _keep_for_a_way_back(db, source, expected, replaced)
    db.execute(_for_period("DELETE FROM {table} WHERE {partition} = {key}", source, expected))
    with versions.copies(db, version) as copies:
        if version.as_rows:
            _restore_rows(db, source, expected, copies[0])
        else:
            _add_files(db, source, period, version, copies, left_out)
    try:
        db.execute("SET CONSTRAINTS ALL IMMEDIATE")
    except psycopg.IntegrityError as error:
        raise RefusedFile(f"{version.name} does not fit the table {source.table}: {cause_of(error)}") from None
    for check in source.checks:
        if found := db.execute(Path(check).read_bytes(), {"period": expected.key}).fetchone():
            # Alerts take only the first line, and the row may hold personal data.
            raise RefusedFile(f"{version.name} fails the check {Path(check).name}:\n{', '.join(map(str, found))}")
    versions.restart_retention(db, version)


def _add_files(
    db: Connection, source: Declaration, period: Period, version: Version, copies: Sequence[Path], left_out: list[int]
) -> None:
    start, end = source.bounds(period)
    constants = {source.partition: source.location.expected(period).key}
    added: dict[Path, str] = {}
    for file, copy in zip(version.files, copies, strict=True):
        if same := next((name for other, name in added.items() if cmp(other, copy, shallow=False)), None):
            raise RefusedFile(f"{same} and {file.path} are the same, so their rows would count twice. Delete one.")
        lines: list[int] = []
        if copy_file(db.cursor(), source.table, copy, source.layout, start, end, file.path, constants, left_out=lines):
            added[copy] = file.path
        left_out += lines


def _keep_for_a_way_back(db: Connection, source: Declaration, expected: ExpectedFile, replaced: Version) -> None:
    if replaced.kept:
        versions.restart_retention(db, replaced)
        return
    query = "COPY (SELECT {columns} FROM {table} WHERE {partition} = {key}) TO STDOUT (FORMAT csv, HEADER)"
    with NamedTemporaryFile(prefix="intake-") as rows:
        with db.cursor().copy(_for_period(query, source, expected)) as copy:
            rows.writelines(copy)
        rows.flush()
        versions.write_copy(db, expected, replaced.id, [Path(rows.name)], as_rows=True)


def _restore_rows(db: Connection, source: Declaration, expected: ExpectedFile, saved: Path) -> None:
    query = _for_period("COPY {table} ({columns}) FROM STDIN (FORMAT csv, HEADER match)", source, expected)
    try:
        with saved.open("rb") as rows, db.cursor().copy(query) as copy:
            for line in rows:
                copy.write(line)
    except (psycopg.DataError, psycopg.IntegrityError) as error:
        raise RefusedFile(f"The saved rows no longer fit the table {source.table}: {cause_of(error)}") from None


def compare_with_ledger(db: Connection, source: Declaration, period: Period) -> ledger.LedgerEntry:
    expected = source.location.expected(period)
    with db.transaction():
        ledger.lock(db, expected)  # Another run's load must not fall between the two reads.
        entry = ledger.last(db, expected, ledger.ACCEPTED)
        rows, total = _measure(db, source, expected)
    if not entry:
        raise OutOfStep(f"The ledger has no load of {expected.path}. Clear the whole run to load it.")
    if (rows, total) != (entry.row_count, entry.total):
        raise OutOfStep(
            f"{source.table} has {rows} rows (total {total}) for {expected.period}, but {expected.path} had "
            f"{entry.row_count} (total {entry.total}). Something else changed the table. "
            "Clear the whole run to load the file again."
        )
    return entry


def facts_of(db: Connection, source: Declaration, period: Period) -> dict[str, Any]:
    """What a loaded period holds. The digest is of whole rows, so a default's or a trigger's values count too."""
    expected = source.location.expected(period)
    query = """SELECT count(*), {total}, sum(hashtextextended(ROW({table}.*)::text, 0))
               FROM {table} WHERE {partition} = {key}"""
    with db.transaction():
        ledger.lock(db, expected)
        rows, total, hashes = db.execute(_for_period(query, source, expected)).fetchall()[0]
        version = accepted_version(db, expected)
        corrected_at = ledger.last_corrected(ledger.entries(db, expected))
    return {
        "rows": rows,
        "total": total if total is not None and total.is_finite() else None,
        "digest": f"{int(hashes or 0) % 2**64:016x}",
        "file": version and version.name[-LONGEST_VALUE:],
        "corrected_at": corrected_at,
    }


def _measure(db: Connection, source: Declaration, expected: ExpectedFile) -> tuple[int, Decimal | None]:
    query = "SELECT count(*), {total} FROM {table} WHERE {partition} = {key}"
    rows, total = db.execute(_for_period(query, source, expected)).fetchall()[0]
    return rows, total


def _for_period(query: str, source: Declaration, expected: ExpectedFile) -> sql.Composed:
    return sql.SQL(query).format(
        table=sql.Identifier(*source.table.split(".")),
        partition=sql.Identifier(source.partition),
        columns=sql.SQL(", ").join(map(sql.Identifier, [source.partition, *source.layout.names])),
        key=sql.Literal(expected.key),
        total=sql.SQL(f"coalesce(sum(({source.total})::numeric), 0)" if source.total else "NULL"),
    )
