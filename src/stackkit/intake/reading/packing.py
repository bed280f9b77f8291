"""A file's bytes, whether it is plain, gzip or a zip of one file, within the size limit."""

from __future__ import annotations

import errno
import gzip
import lzma
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from stackkit import settings
from stackkit.intake.reading.errors import RefusedFile

CHUNK_BYTES = 1024**2
GZIP_START, ZIP_START, OLD_WORKBOOK_START = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes] | BufferedIOBase]:
    try:
        with path.open("rb") as file:
            if _starts_with(file, GZIP_START):
                with gzip.open(file) as stream:
                    yield stream
            elif _starts_with(file, ZIP_START) and not is_workbook(file):
                with ZipFile(file) as archive, archive.open(_only_file(archive)) as member:
                    yield member
            else:
                file.seek(0)
                yield file
    except (EOFError, zlib.error, lzma.LZMAError, BadZipFile, OSError) as error:
        # gzip's errors have no number, and a zip that has lost bytes points before its own start.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise RefusedFile("The packed file is cut off or damaged. Send it again.") from None
    except NotImplementedError:
        raise RefusedFile("The zip file has an unusual compression. Pack it with deflate, or with gzip.") from None


def chunks(path: Path) -> Iterator[bytes]:
    with unpacked(path) as stream:
        if _starts_with(stream, OLD_WORKBOOK_START):
            raise RefusedFile("The file is an .xls workbook or has a password. Save it as .xlsx or CSV, without one.")
        if _starts_with(stream, (GZIP_START, ZIP_START)):
            raise RefusedFile("The file is packed twice. Pack it once.")
        while chunk := stream.read(CHUNK_BYTES):
            check_size(stream.tell())
            yield chunk


def is_workbook(stream: IO[bytes] | BufferedIOBase) -> bool:
    if not _starts_with(stream, ZIP_START):
        return False
    with ZipFile(stream) as archive:
        return "[Content_Types].xml" in archive.namelist()


def check_size(size: int) -> None:
    if size > (most := settings.get("INTAKE_MAX_BYTES")):
        raise RefusedFile(f"The file is over {most:,} bytes unpacked. Send less, or raise INTAKE_MAX_BYTES.")


def _starts_with(stream: IO[bytes] | BufferedIOBase, starts: bytes | tuple[bytes, ...]) -> bool:
    stream.seek(0)
    first = stream.read(4)
    stream.seek(0)
    return first.startswith(starts)


def _only_file(archive: ZipFile) -> ZipInfo:
    # Neither folders count, nor the hidden files that macOS adds.
    files = [f for f in archive.infolist() if f.filename.rpartition("/")[2][:1] not in ("", ".")]
    if len(files) != 1:
        raise RefusedFile(f"The zip file holds {len(files)} files. Send one CSV file or .xlsx workbook.")
    if files[0].flag_bits & 1:
        raise RefusedFile("The zip file has a password. Send it without one.")
    check_size(files[0].file_size)
    return files[0]
