"""Sends a file's rows to Postgres with COPY."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from psycopg import sql

from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.reader import Reader
from stackkit.intake.reading.values import Destination

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}
_TIMESTAMPTZ = psycopg.postgres.types["timestamptz"].oid
_ROW_ERRORS = (
    psycopg.DataError,
    psycopg.IntegrityError,
    psycopg.errors.ProgramLimitExceeded,
    psycopg.errors.RaiseException,
)


def copy_rows(
    cursor: psycopg.Cursor[Any], table: str, reader: Reader, constants: Mapping[str, object], left_out: list[int] | None
) -> int:
    target = sql.Identifier(*table.split("."))
    names = sql.SQL(", ").join(map(sql.Identifier, [*reader.layout.names, *constants]))
    columns = cursor.execute(sql.SQL("SELECT {} FROM {} LIMIT 0").format(names, target)).description or []
    destination = Destination(
        # Postgres would round to fit a numeric(10, 2) without a word.
        decimal_places={column.name: max(column.scale, 0) for column in columns if column.scale is not None},
        instants=frozenset(column.name for column in columns if column.type_code == _TIMESTAMPTZ),
    )
    fixed = [_escaped(pa.array([None if v is None else str(v)], pa.string()))[0] for v in constants.values()]
    count = 0
    try:
        with cursor.copy(sql.SQL("COPY {} ({}) FROM STDIN").format(target, names)) as copy:
            for batch in reader.batches(destination, left_out):
                copy.write(_copy_text([*map(_escaped, batch.values), *fixed]))
                count += len(batch.lines)
    except _ROW_ERRORS as error:
        raise _refusal(error, table, reader, destination) from None
    except psycopg.Error as error:
        # Even a full disk or a timeout quotes the row that COPY was at.
        raise type(error)(error.diag.message_primary or str(error)) from None
    return count


def cause_of(error: psycopg.Error) -> str:
    """What Postgres objects to, without the values that its own messages quote."""
    kind = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
    if isinstance(error, psycopg.errors.RaiseException):
        kind = "a trigger raised an exception"
    return f"{kind}, constraint {error.diag.constraint_name}" if error.diag.constraint_name else kind


def _escaped(values: pa.Array) -> pa.Array:
    # Searching the whole buffer once is far quicker than searching each value.
    data = values.buffers()[2].to_pybytes()
    for character, escape in _ESCAPES.items():
        if character.encode() in data:
            values = pc.replace_substring(values, character, escape)
    return values


def _copy_text(columns: list[pa.Array | pa.Scalar]) -> bytes:
    rows = pc.binary_join_element_wise(*columns, "\t", null_handling="replace", null_replacement="\\N")
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")
    return bytes(joined[0].as_buffer()) + b"\n"


def _refusal(error: psycopg.Error, table: str, reader: Reader, destination: Destination) -> RefusedFile:
    """Postgres counts the rows it was sent. Read the file again to find that row's line."""
    refusal = RefusedFile(
        f"The table {table} does not take this row: {cause_of(error)}. Correct the row, or change the table.",
        file=reader.name,
    )
    if place := re.search(r"^COPY .*?, line (\d+)(?:, column (.*?):)?", error.diag.context or "", re.MULTILINE):
        row = int(place[1]) - 1
        for batch in reader.batches(destination):
            if row < len(batch.lines):
                refusal.line = batch.lines[row]
                for column, values in zip(reader.layout.columns, batch.values, strict=True):
                    if column.name == (place[2] or error.diag.column_name):
                        refusal.column, refusal.value = column.header, values[row].as_py()
                break
            row -= len(batch.lines)
    return refusal
