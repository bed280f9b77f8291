"""From a file's bytes to blocks of whole lines."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import chardet

from stackkit import settings
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.packing import CHUNK_BYTES, chunks

# Only these show in the bytes. Among the others any choice is a guess: the same byte is £ or Ł.
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


class Block(NamedTuple):
    """Whole lines as UTF-8, and the number of the first."""

    line: int
    data: bytes


def encoding_of(path: Path, declared: str | None) -> str:
    """Go through the whole file, so that one too large or badly packed is refused before any row is read."""
    sample = b""
    for chunk in chunks(path):
        if declared and _is_utf8_in_the_main(chunk, declared):
            declared = None  # So it is read as UTF-8, and refused at the byte that is not.
        # ASCII reads the same in most encodings, so the library is shown a part that has more.
        if not sample or (sample.isascii() and not chunk.isascii()):
            sample = chunk
    if not sample:
        raise RefusedFile("The file is empty. For a period without rows, send the header alone.")
    if len(sample) < CHUNK_BYTES:
        sample += b"\n" * 4  # The file ends here, so its last byte is not the start of a longer character.
    found = chardet.detect(sample, max_bytes=len(sample), include_encodings=UNICODE, no_match_encoding=None)
    return found["encoding"] or declared or "utf-8"


def _is_utf8_in_the_main(chunk: bytes, declared: str) -> bool:
    """A code page takes any bytes, so it would make `Ã©` of each `é` in UTF-8 that has one damaged byte."""
    if chunk.isascii() or len(bytes(range(128, 256)).decode(declared, "replace")) < 128:  # No one-byte code page.
        return False
    ascii_bytes, valid = len(chunk.decode("ascii", "ignore")), len(chunk.decode(errors="ignore").encode())
    return valid - ascii_bytes >= len(chunk) - valid


def blocks(path: Path, encoding: str) -> Iterator[Block]:
    decoder = codecs.getincrementaldecoder(encoding)()
    longest = settings.get("INTAKE_MAX_LINE_BYTES")
    line, rest = 1, b""
    try:
        for number, chunk in enumerate(chunks(path)):
            text = decoder.decode(chunk)
            data = rest + (text if number else text.removeprefix("\ufeff")).encode()
            _check_line_lengths(Block(line, data), longest)
            # A final CR waits for the next chunk, which may start with its LF.
            cut = max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1
            whole, rest = data[:cut], data[cut:]
            if whole:
                yield Block(line, whole)
                line += count_lines(whole)
        rest += decoder.decode(b"", final=True).encode()
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace").encode()
        raise RefusedFile(
            f"The bytes {error.object[error.start : error.end].hex(' ')} are not {encoding} text. Save the whole "
            "file as UTF-8. Or, if all of it is in another encoding, declare the source's encoding, such as 'cp1252' "
            "for Windows in Western Europe.",
            line=line + count_lines(rest + before),
        ) from None
    except UnicodeError:
        raise RefusedFile(f"The file is not {encoding} text. Save it in that encoding.") from None
    if rest:
        yield Block(line, rest)


def count_lines(data: bytes) -> int:
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


def _check_line_lengths(block: Block, longest: int) -> None:
    start = 0
    while len(block.data) - start > longest:
        end = max(block.data.rfind(mark, start, start + longest + 1) for mark in (b"\n", b"\r"))
        if end < 0:
            raise RefusedFile(
                f"The line is over {longest:,} bytes. Correct it, or raise INTAKE_MAX_LINE_BYTES.",
                line=block.line + count_lines(block.data[:start]),
                value=block.data[start : start + 1000].decode(errors="ignore"),
            )
        start = end + 1
