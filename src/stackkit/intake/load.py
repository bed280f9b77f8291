"""Replaces a period's rows with those of its file, in one transaction."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING

import psycopg
from psycopg import Connection, sql

from stackkit.intake import ledger
from stackkit.intake.fetch import Download, content_of, fetched
from stackkit.intake.naming import Slot
from stackkit.intake.reading import RefusedFile, copy_file

if TYPE_CHECKING:
    from stackkit.intake.source import Source
    from stackkit.periods import Period


class OutOfStep(Exception):
    """The table does not hold what the ledger says."""


def load(db: Connection, source: Source, period: Period, sftp_conn_id: str, run: tuple[str, str] | None = None) -> int:
    """Return the number of rows. A refused file leaves a ledger entry and changes nothing else."""
    slot = source.slot(period)
    with db.transaction():
        # Locked before the download: of two runs at once, the one that writes last has the newer file.
        ledger.lock(db, slot)
        with fetched(sftp_conn_id, slot.path) as file:
            try:
                with db.transaction():
                    rows, total = _replace(db, source, period, file)
            except RefusedFile as error:
                refusal = error
                ledger.record(db, slot, "refused", file.delivery, sha256=file.sha256, run=run, detail=str(error))
            else:
                ledger.record(
                    db,
                    slot,
                    "loaded",
                    file.delivery,
                    sha256=file.sha256,
                    row_count=rows,
                    total=total,
                    run=run,
                )
                return rows
    raise refusal


def _replace(db: Connection, source: Source, period: Period, file: Download) -> tuple[int, Decimal | None]:
    slot, name, local = source.slot(period), file.delivery.path, file.readable()
    db.execute(_for_period("DELETE FROM {table} WHERE {partition} = {key}", source, slot))
    start, end = source.bounds(period)
    constants = {source.partition: slot.key}
    copy_file(db.cursor(), source.table, local, source.layout, start, end, name=name, constants=constants)
    try:
        db.execute("SET CONSTRAINTS ALL IMMEDIATE")
    except psycopg.IntegrityError as error:
        raise RefusedFile(f"{name} does not fit the table {source.table}: {error}") from error
    for check in source.checks:
        if found := db.execute(check.read_bytes(), {"period": slot.key}).fetchone():
            raise RefusedFile(f"{name} fails the check {check.name}: {', '.join(map(str, found))}")
    ledger.keep_copy(db, slot, content_of(local))
    return _measure(db, source, slot)


def compare_with_ledger(db: Connection, source: Source, period: Period) -> ledger.Entry:
    slot = source.slot(period)
    with db.transaction():
        ledger.lock(db, slot)  # Another run's load must not fall between the two reads.
        entry = ledger.last(db, slot, ledger.ACCEPTED)
        rows, total = _measure(db, source, slot)
    if not entry:
        raise OutOfStep(f"The ledger has no load of {slot.path}. Clear the whole run to load it.")
    if (rows, total) != (entry.row_count, entry.total):
        raise OutOfStep(
            f"{source.table} has {rows} rows (total {total}) for {slot.period}, but {slot.path} had "
            f"{entry.row_count} (total {entry.total}). Something else changed the table. "
            "Clear the whole run to load the file again."
        )
    return entry


def _measure(db: Connection, source: Source, slot: Slot) -> tuple[int, Decimal | None]:
    query = "SELECT count(*), {total} FROM {table} WHERE {partition} = {key}"
    rows, total = db.execute(_for_period(query, source, slot)).fetchall()[0]
    return rows, total


def _for_period(query: str, source: Source, slot: Slot) -> sql.Composed:
    return sql.SQL(query).format(
        table=sql.Identifier(*source.table.split(".")),
        partition=sql.Identifier(source.partition),
        key=sql.Literal(slot.key),
        total=sql.SQL(f"coalesce(sum(({source.total})::numeric), 0)" if source.total else "NULL"),
    )
