"""Compares what is in two files, gzipped or not."""

from __future__ import annotations

import gzip
import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stackkit import settings
from stackkit.intake.stores.base import BLOCK

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"


class Summary(NamedTuple):
    size: int
    sha256: str
    lines: int
    ends_a_line: bool


def summary(path: Path, first: int | None = None, ignoring: bytes = b"") -> Summary:
    """Of the unpacked bytes, or of the `first` so many, less those in `ignoring`."""
    size, lines, digest, end = 0, 0, hashlib.sha256(), b""
    for whole in _unpacked(path):
        block = whole.translate(None, ignoring)[: None if first is None else first - size]
        size, lines, end = size + len(block), lines + block.count(b"\n"), (end + block[-4:])[-4:]
        digest.update(block)
        if size == first:
            break
    return Summary(size, digest.hexdigest(), lines, _ends_a_line(end))


def stops_within_a_line(path: Path) -> bool:
    """False for a packed file, which the reader refuses if its end is missing."""
    with path.open("rb") as file:
        if file.read(4).startswith((GZIP, ZIP)):
            return False
        file.seek(max(0, path.stat().st_size - 4))
        return not _ends_a_line(file.read())


def _ends_a_line(end: bytes) -> bool:
    return end.rstrip(b"\0").endswith((b"\n", b"\r"))  # UTF-16 puts a NUL after it.


def _unpacked(path: Path) -> Iterator[bytes]:
    """As far as they can be unpacked, and a little past the size limit at most."""
    with path.open("rb") as raw, suppress(EOFError, gzip.BadGzipFile, zlib.error):
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP) else raw
        size, most = 0, settings.get("INTAKE_MAX_BYTES")
        while size <= most and (block := stream.read1(BLOCK)):
            size += len(block)
            yield block
