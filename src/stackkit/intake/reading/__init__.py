"""Reads a partner's file into exact rows, or refuses it with the cause. See docs/file-formats.md.

DAG files import this package, so pyarrow and psycopg are only imported once a file is read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.layout import Column, Layout

if TYPE_CHECKING:
    import psycopg
    import pyarrow as pa

__all__ = ["Column", "Layout", "RefusedFile", "copy_file", "read_batches"]


def read_batches(
    path: str | Path,
    layout: Layout,
    start: datetime,
    end: datetime,
    name: str | None = None,
    *,
    left_out: list[int] | None = None,
) -> Iterator[pa.RecordBatch]:
    """Stream the rows of the file for the period from `start` up to `end`.

    There is always one batch at least, so a file without rows still gives its schema. `RefusedFile`
    can come after some batches: keep nothing until the last. `name` is the file's name in messages.
    The numbers of the lines that were left out, such as a title or a total, are added to `left_out`.
    """
    from stackkit.intake.reading.reader import Reader

    return Reader(Path(path), layout, start, end, name or Path(path).name).typed_batches(left_out)


def copy_file(
    cursor: psycopg.Cursor[Any],
    table: str,
    path: str | Path,
    layout: Layout,
    start: datetime,
    end: datetime,
    name: str | None = None,
    constants: Mapping[str, object] | None = None,
    *,
    left_out: list[int] | None = None,
) -> int:
    """Add the file's rows to `table` (or `schema.table`) in the caller's transaction, and count them.

    `constants` are further columns with the same value in every row. After `RefusedFile`, roll back.
    The numbers of the lines that were left out, such as a title or a total, are added to `left_out`.
    """
    from stackkit.intake.reading.postgres import copy_rows
    from stackkit.intake.reading.reader import Reader

    reader = Reader(Path(path), layout, start, end, name or Path(path).name)
    return copy_rows(cursor, table, reader, constants or {}, left_out)
