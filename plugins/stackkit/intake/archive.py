"""Keeps a period's rows as a Parquet file."""

from __future__ import annotations

import fcntl
import os
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow.parquet

from stackkit.intake.fetch import fetched
from stackkit.intake.reading import read_batches

if TYPE_CHECKING:
    from stackkit.intake.source import Source
    from stackkit.periods import Period

HASH = b"source_sha256"


def write_archive(source: Source, period: Period, sftp_conn_id: str, target: Path) -> None:
    """Readers see the earlier archive or the new one, never part of one."""
    # Parquet readers pass over names that begin with a dot.
    unfinished, lock = (target.with_name(f".{target.name}.{ending}") for ending in ("part", "lock"))
    with lock.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # Before the download, so that the last writer has the newest file.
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
            unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)


def archived_hash(target: Path) -> str | None:
    """The SHA-256 of the file that the archive was made from."""
    if not target.exists():
        return None
    return str((pyarrow.parquet.read_schema(target).metadata or {}).get(HASH, b"").decode())
