"""Keeps a period's rows as a Parquet file. It stays a draft until the warehouse has accepted the same file."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet
from psycopg import Connection

from stackkit.intake import versions
from stackkit.intake.declaration import Declaration
from stackkit.intake.reading import Layout, RefusedFile, read_batches
from stackkit.intake.versions import Version

if TYPE_CHECKING:
    from stackkit.periods import Period

HASH = b"source_sha256"


def write_draft(db: Connection, source: Declaration, period: Period, version: Version, target: Path) -> None:
    if not version.kept:
        raise RefusedFile(str(version.problem))
    unfinished = _hidden(target, "part")
    with _locked(target), versions.copies(db, version) as copies:
        try:
            with unfinished.open("wb") as output:
                batches = _batches(source, period, version, copies)
                first = next(batches)
                schema = first.schema.with_metadata({HASH: version.sha256})
                with pyarrow.parquet.ParquetWriter(output, schema, compression="zstd") as writer:
                    writer.write_batch(first)
                    for batch in batches:
                        writer.write_batch(batch)
                output.flush()
                os.fsync(output.fileno())
            unfinished.replace(_hidden(target, "draft"))
        finally:
            unfinished.unlink(missing_ok=True)


def _batches(
    source: Declaration, period: Period, version: Version, copies: list[Path]
) -> Iterator[pyarrow.RecordBatch]:
    start, end = source.bounds(period)
    if version.as_rows:  # As Postgres wrote them, under the table's names.
        columns = [replace(column, header=column.name) for column in source.columns]
        layout = Layout(columns, encoding="utf-8", decimal_mark=".", separator=",", nulls=(), footer=False)
        yield from read_batches(copies[0], layout, start, end, name=version.name)
        return
    for file, copy in zip(version.files, copies, strict=True):
        yield from read_batches(copy, source.layout, start, end, name=file.path)


def publish(target: Path, sha256: str | None) -> bool:
    """Move the draft into place if it was made from the file with this hash. True if the archive now is."""
    draft = _hidden(target, "draft")
    with _locked(target):
        if _made_from(draft, sha256):
            draft.replace(target)
        return _made_from(target, sha256)


def _made_from(path: Path, sha256: str | None) -> bool:
    return path.exists() and (pyarrow.parquet.read_schema(path).metadata or {}).get(HASH, b"").decode() == sha256


def _hidden(target: Path, ending: str) -> Path:
    """Parquet readers pass over names that begin with a dot."""
    return target.with_name(f".{target.name}.{ending}")


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    with _hidden(target, "lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        yield
