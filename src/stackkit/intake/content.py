"""What is in a file, however it is packed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from pathlib import Path

from stackkit.intake.reading import RefusedFile, packing

GZIP, ZIP = packing.GZIP_START, packing.ZIP_START


def same_bytes(one: Path, other: Path) -> bool:
    """Once unpacked. A damaged file is the same as no other."""
    try:
        return _sha256(one) == _sha256(other)
    except RefusedFile:
        return False


def _sha256(path: Path) -> bytes:
    digest = hashlib.sha256()
    for chunk in packing.chunks(path):
        digest.update(chunk)
    return digest.digest()


def lines(path: Path) -> Iterator[bytes]:
    """Those that are not empty, each ending in LF if it has any end. Raises RefusedFile if the packing is damaged."""
    with packing.unpacked(path) as stream:
        is_workbook = packing.is_workbook(stream)
    if is_workbook:
        from stackkit.intake.reading.workbook import lines_of  # openpyxl is slow to import.

        yield from (line for line in lines_of(path) if line.strip())
        return
    rest = b""
    for chunk in packing.chunks(path):
        # UTF-16 has a NUL beside each line end. Of an endless line, its last megabytes will do.
        *whole, rest = (rest[-packing.CHUNK_BYTES :] + chunk.replace(b"\0", b"").replace(b"\r", b"\n")).split(b"\n")
        yield from (line + b"\n" for line in whole if line)
    if rest:
        yield rest


def stops_within_a_line(path: Path) -> bool:
    """False for a packed file, which the reader refuses if its end is missing."""
    with path.open("rb") as file:
        if file.read(4).startswith((GZIP, ZIP)):
            return False
        file.seek(max(0, path.stat().st_size - 4))
        return not file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
