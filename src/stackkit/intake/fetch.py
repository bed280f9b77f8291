"""Downloads a delivery whole and unchanged."""

from __future__ import annotations

import asyncio
import gzip
import hashlib
import logging
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from stackkit.intake.delivery import Delivery, Rest, checksum_problem, find
from stackkit.intake.drop import BLOCK, Drop
from stackkit.intake.reading import RefusedFile
from stackkit.intake.reading.text import limit

ATTEMPTS = 5
log = logging.getLogger(__name__)


class Unsteady(Exception):
    """The file changed or vanished while it was being fetched."""


@dataclass(frozen=True)
class Download:
    delivery: Delivery
    local: Path | None  # None if it was too large to fetch.
    sha256: str | None = None
    mismatch: str | None = None  # What is wrong with its .sha256.
    problem: str | None = None  # Any other reason not to read it.

    def readable(self) -> Path:
        if self.mismatch or self.problem or not self.local:
            raise RefusedFile(str(self.mismatch or self.problem))
        return self.local


@contextmanager
def fetched(conn_id: str, path: str) -> Iterator[Download]:
    """The period's file, in a temporary folder."""
    with TemporaryDirectory(prefix="intake-") as folder:
        yield asyncio.run(_fetch(conn_id, path, Path(folder)))


async def _fetch(conn_id: str, path: str, folder: Path) -> Download:
    rest = Rest()
    async with Drop(conn_id) as drop:
        for _ in range(ATTEMPTS):
            delivery = await find(drop, path)
            if not delivery:
                raise Unsteady(f"{path} has left the server. Rows loaded earlier are kept. Have it sent again.")
            if remaining := rest.remaining(delivery):
                await asyncio.sleep(remaining + 0.01)
            elif result := await download(drop, delivery, path, folder):
                return result
            else:
                log.info("%s changed during the download. Fetching it again.", delivery.path)
    raise Unsteady(f"{path} keeps changing. It is loaded once it has come to rest.")


async def download(drop: Drop, delivery: Delivery, path: str, folder: Path) -> Download | None:
    """None if the delivery changed meanwhile."""
    most = limit("INTAKE_MAX_BYTES")
    for file in delivery.files:
        if file.size > most:
            problem = (
                f"{file.path} has {file.size:,} bytes, over the limit of {most:,}. "
                "Have it split, or raise INTAKE_MAX_BYTES."
            )
            return Download(delivery, None, problem=problem)
    copies = [folder / PurePosixPath(file.path).name for file in delivery.files]
    hashes = {}
    for file, copy in zip(delivery.files, copies, strict=True):
        with copy.open("wb") as target:
            hashes[file.path] = await drop.download(file, target)
    mismatch = await checksum_problem(drop, delivery, hashes)
    if await find(drop, path) != delivery:
        return None
    sha256 = hashes[delivery.path]
    if len(copies) > 1 and fingerprint(content_of(copies[0])) != fingerprint(content_of(copies[1])):
        problem = f"{path} and {path}.gz are both on the server and differ. Delete the wrong one."
        return Download(delivery, copies[0], sha256, mismatch, problem)
    return Download(delivery, copies[0], sha256, mismatch)


def content_of(path: Path) -> Iterator[bytes]:
    """A file's unpacked bytes, as far as they can be unpacked and a little past the size limit at most."""
    with path.open("rb") as raw, suppress(EOFError, gzip.BadGzipFile, zlib.error):
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        size, most = 0, limit("INTAKE_MAX_BYTES")
        while size <= most and (block := stream.read1(BLOCK)):
            size += len(block)
            yield block


def fingerprint(blocks: Iterable[bytes], first: int | None = None) -> tuple[int, str]:
    """The size and hash of all the bytes, or of the `first` so many."""
    size, digest = 0, hashlib.sha256()
    for block in blocks:
        part = block if first is None else block[: first - size]
        size += len(part)
        digest.update(part)
        if size == first:
            break
    return size, digest.hexdigest()
