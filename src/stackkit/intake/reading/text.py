"""From a file's bytes to blocks of whole lines, within the size limits."""

from __future__ import annotations

import codecs
import gzip
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import chardet

from stackkit.intake.reading.errors import RefusedFile

DEFAULT_LIMITS = {"INTAKE_MAX_BYTES": 2 * 1024**3, "INTAKE_MAX_LINE_BYTES": 1024**2}
BLOCK_BYTES = 1024**2
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
GZIP_START = b"\x1f\x8b"
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Block(NamedTuple):
    """Whole lines as UTF-8, and the number of the first."""

    line: int
    data: bytes


def limit(setting: str) -> int:
    value = os.environ.get(setting) or str(DEFAULT_LIMITS[setting])
    if not value.isdecimal() or int(value) == 0:
        raise ValueError(f"{setting} is {value!r}. Set it to a number of bytes, such as 1048576.")
    return int(value)


def encoding_of(path: Path, declared: str | None) -> str:
    """Go through the whole file, so that one too large or badly packed is refused before any row is read."""
    sample = b""
    for chunk in _chunks(path):
        # ASCII reads the same in UTF-8 and Windows-1252, so the library is shown a part that has more.
        if not sample or (sample.isascii() and not chunk.isascii()):
            sample = chunk
    if not sample:
        raise RefusedFile("The file is empty. For a period without rows, send the header alone.")
    if declared:
        return declared
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=ENCODINGS, no_match_encoding=None)
    if found["encoding"] is None:
        raise RefusedFile(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, or has many control characters. "
            "Save it as CSV in UTF-8, or declare the source's encoding."
        )
    return found["encoding"]


def blocks(path: Path, encoding: str) -> Iterator[Block]:
    decoder = codecs.getincrementaldecoder(encoding)()
    longest = limit("INTAKE_MAX_LINE_BYTES")
    line, rest = 1, b""
    try:
        for number, chunk in enumerate(_chunks(path)):
            text = decoder.decode(chunk)
            data = rest + (text if number else text.removeprefix("\ufeff")).encode()
            _check_line_lengths(Block(line, data), longest)
            # A final CR waits for the next chunk, which may start with its LF.
            cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            whole, rest = data[:cut], data[cut:]
            if whole:
                yield Block(line, whole)
                line += _count_lines(whole)
        rest += decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace").encode()
        raise RefusedFile(
            f"The bytes {error.object[error.start : error.end].hex(' ')} are not {encoding} text. "
            "The file is cut off or in another encoding: save all of it in one.",
            line=line + _count_lines(rest + before),
        ) from None
    except UnicodeError as error:
        raise RefusedFile(f"The file is not {encoding} text ({error}). Save it in that encoding.") from None
    if rest:
        yield Block(line, rest)


def _chunks(path: Path) -> Iterator[bytes]:
    most = limit("INTAKE_MAX_BYTES")
    too_large = f"The file is over {most:,} bytes unpacked. Send less, or raise INTAKE_MAX_BYTES."
    with path.open("rb") as file:
        start = file.read(4)
    if start in WORKBOOK_STARTS:
        raise RefusedFile("The file is a workbook or a zip archive. Save it as CSV; only gzip is unpacked.")
    packed = start.startswith(GZIP_START)
    if not packed and path.stat().st_size > most:
        raise RefusedFile(too_large)
    try:
        with gzip.open(path) if packed else path.open("rb") as stream:
            while chunk := stream.read(BLOCK_BYTES):
                # End on a whole character, so that any chunk can be the sample.
                for _ in range(4096):
                    if chunk[-2:].isascii() or not (more := stream.read(2)):
                        break
                    chunk += more
                if stream.tell() > most:
                    raise RefusedFile(too_large)
                yield chunk
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise RefusedFile(f"The gzip file is cut off or damaged ({error}). Send it again.") from None


def _count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


def _check_line_lengths(block: Block, longest: int) -> None:
    start = 0
    while len(block.data) - start > longest:
        end = max(block.data.rfind(mark, start, start + longest + 1) for mark in (b"\n", b"\r"))
        if end < 0:
            raise RefusedFile(
                f"The line is over {longest:,} bytes. Correct it, or raise INTAKE_MAX_LINE_BYTES.",
                line=block.line + _count_lines(block.data[:start]),
                value=block.data[start : start + 1000].decode(errors="ignore"),
            )
        start = end + 1
