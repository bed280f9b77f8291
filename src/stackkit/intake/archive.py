"""Keeps a period's rows as a Parquet file. It stays a draft until the warehouse has accepted the same file."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet

from stackkit.intake.fetch import fetched
from stackkit.intake.reading import read_batches

if TYPE_CHECKING:
    from stackkit.intake.source import Source
    from stackkit.periods import Period

HASH = b"source_sha256"


def write_draft(source: Source, period: Period, sftp_conn_id: str, target: Path) -> None:
    unfinished = _hidden(target, "part")
    with _locked(target):  # Before the download, so that the last writer has the newest file.
        try:
            with fetched(sftp_conn_id, source.slot(period).path) as file, unfinished.open("wb") as output:
                start, end = source.bounds(period)
                batches = read_batches(file.readable(), source.layout, start, end, name=file.delivery.path)
                first = next(batches)
                schema = first.schema.with_metadata({HASH: file.sha256})
                with pyarrow.parquet.ParquetWriter(output, schema, compression="zstd") as writer:
                    writer.write_batch(first)
                    for batch in batches:
                        writer.write_batch(batch)
                output.flush()
                os.fsync(output.fileno())
            unfinished.replace(_hidden(target, "draft"))
        finally:
            unfinished.unlink(missing_ok=True)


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
