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

_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}


def copy_rows(cursor: psycopg.Cursor[Any], table: str, reader: Reader, constants: Mapping[str, object]) -> int:
    target = sql.Identifier(*table.split("."))
    names = sql.SQL(", ").join(map(sql.Identifier, [*reader.layout.names, *constants]))
    # Postgres would round to fit a numeric(10, 2) without a word.
    cursor.execute(sql.SQL("SELECT {} FROM {} LIMIT 0").format(names, target))
    reader.decimal_places = {c.name: max(c.scale, 0) for c in cursor.description or () if c.scale is not None}
    fixed = [_escaped(pa.array([None if v is None else str(v)], pa.string()))[0] for v in constants.values()]
    count = 0
    try:
        with cursor.copy(sql.SQL("COPY {} ({}) FROM STDIN").format(target, names)) as copy:
            for batch in reader.batches():
                copy.write(_copy_text([*map(_escaped, batch.values), *fixed]))
                count += len(batch.lines)
    except (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded) as error:
        raise _refusal(error, table, reader) from error
    return count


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


def _refusal(error: psycopg.Error, table: str, reader: Reader) -> RefusedFile:
    """Postgres counts the rows it was sent. Read the file again to find that row's line."""
    detail = f" {error.diag.message_detail}" if error.diag.message_detail else ""
    refusal = RefusedFile(
        f"The table {table} does not take this row: {(error.diag.message_primary or '') + detail!r}. "
        "Correct the row, or change the table.",
        file=reader.name,
    )
    if place := re.search(r"^COPY .*?, line (\d+)(?:, column (.*?):)?", error.diag.context or "", re.MULTILINE):
        row = int(place[1]) - 1
        for batch in reader.batches():
            if row < len(batch.lines):
                refusal.line = batch.lines[row]
                for column, values in zip(reader.layout.columns, batch.values, strict=True):
                    if column.name == (place[2] or error.diag.column_name):
                        refusal.column, refusal.value = column.header, values[row].as_py()
                break
            row -= len(batch.lines)
    return refusal
