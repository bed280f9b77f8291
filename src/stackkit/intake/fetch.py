"""Downloads a delivery whole and unchanged, and keeps it. Some servers let each file be downloaded only once."""

from __future__ import annotations

import asyncio
import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory

from psycopg import Connection

from stackkit import settings
from stackkit.intake import ledger, versions
from stackkit.intake.content import same_bytes, stops_within_a_line
from stackkit.intake.delivery import Delivery, Finder, SettleTimer, age, plain_name
from stackkit.intake.location import CHECKSUM, ExpectedFile
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Absent, Denied, RemoteFile, Store, Unreachable
from stackkit.intake.versions import Download, Version

ATTEMPTS = 5
CHECKSUM_BYTES = 65536
SECOND_LOOK = 1  # Seconds.
log = logging.getLogger(__name__)


class Unsteady(Exception):
    """The file changed or vanished while it was being fetched."""


def fetch(db: Connection, expected: ExpectedFile) -> Version:
    """Keep what the store has now, and return the version to load: a kept one if the file has left the store."""
    with db.transaction():
        ledger.lock(db, expected)  # Of two fetches at once, the one that writes last has the newer file.
        error = asyncio.run(_fetch(db, expected))
    if error:
        raise error
    return current_version(db, expected)


def current_version(db: Connection, expected: ExpectedFile) -> Version:
    version = versions.current(versions.of(db, expected))
    if not version or not (version.kept or version.problem):
        raise Unsteady(
            f"The version of {expected.path} to load is not on the server, and no copy of it is kept. "
            "Rows loaded earlier stay. Have it sent again."
        )
    return version


async def _fetch(db: Connection, expected: ExpectedFile) -> Exception | None:
    """An error is returned, not raised, so that what was kept before it is committed."""
    timer, known = SettleTimer(), versions.of(db, expected)
    try:
        async with open_store(expected.root, expected.conn_id) as store:
            for _ in range(ATTEMPTS):
                delivery = await Finder(store).find(expected, known[-1].files if known else ())
                if not delivery or delivery.lacks:
                    return None
                if known and delivery.stamp == known[-1].stamp and all(file.modified for file in delivery.files):
                    timer.whole.update(delivery.files, delivery.checksums)
                if remaining := timer.remaining(delivery):
                    await asyncio.sleep(remaining + 0.01)
                elif await receive(db, store, expected, delivery, timer, renew=True):
                    return None
                else:
                    log.info("%s changed during the download. Fetching it again.", delivery.path)
    except (Unreachable, Denied) as error:
        return error
    return Unsteady(f"{expected.path} keeps changing. It is loaded once it has come to rest.")


async def receive(
    db: Connection, store: Store, expected: ExpectedFile, delivery: Delivery, timer: SettleTimer, renew: bool
) -> bool:
    """False if the delivery changed meanwhile. The caller holds the period's lock, and commits even after an error."""
    most = settings.get("INTAKE_MAX_BYTES")
    if large := next((file for file in delivery.files if file.size > most), None):
        problem = (
            f"{large.path} has {large.size:,} bytes, over the limit of {most:,}. "
            "Have it split, or raise INTAKE_MAX_BYTES."
        )
        versions.keep(db, expected, Download(delivery.stamp, delivery.files, [], None, problem), renew)
        return True
    seen_before = any(version.stamp == delivery.stamp for version in versions.of(db, expected)[-1:])
    with TemporaryDirectory(prefix="intake-") as folder:
        copies: dict[RemoteFile, Path] = {}
        try:
            is_steady = await _download_all(store, delivery, Path(folder), copies)
            if is_steady:
                doubtful = [] if seen_before or delivery.checksums else timer.doubtful(delivery)
                patience = _patience(doubtful, copies) - timer.watched(delivery)
                is_steady = not await _has_changed(store, delivery, patience)
            if not is_steady:  # What is still there is fetched again. Of the rest, ours is the only copy.
                finder = Finder(store)
                copies = {
                    file: copy
                    for file, copy in copies.items()
                    if file in delivery.checksums or not await finder.stat(file.path)
                }
        finally:
            # Also after an error, since the store may have removed what was read whole.
            whole = [file in copies for file in delivery.files]
            if all(whole) or (any(whole) and not seen_before):
                versions.keep(db, expected, _examine(delivery, copies), renew)
    return is_steady


async def _download_all(store: Store, delivery: Delivery, folder: Path, copies: dict[RemoteFile, Path]) -> bool:
    """Each file is added to `copies` once it is whole. False if one is not."""
    for number, file in enumerate(delivery.checksums + delivery.files):
        most = settings.get("INTAKE_MAX_BYTES") if file in delivery.files else CHECKSUM_BYTES
        if not await _download(store, file, folder / str(number), most):
            return False
        copies[file] = folder / str(number)
    return True


async def _download(store: Store, file: RemoteFile, target: Path, most: int) -> bool:
    """Whether all of it came, as far as its size tells."""
    try:
        with target.open("wb") as output:
            async with aclosing(store.read(file.path)) as blocks:
                async for block in blocks:
                    output.write(block)
                    if output.tell() > most:
                        return file.size > most  # A checksum file's beginning will do. Any other has grown.
            return output.tell() >= file.size
    except Absent:
        return False


def _patience(files: Sequence[RemoteFile], copies: Mapping[RemoteFile, Path]) -> float:
    """For how long to see it unchanged ourselves. Some servers set a file's date only when the upload ends."""
    settle: float = settings.get("INTAKE_SETTLE_TIME")
    if any(stops_within_a_line(copies[file]) for file in files):
        return settle
    return min(settle, SECOND_LOOK) if files and age(files) < settings.get("INTAKE_LONG_PAST") else 0


async def _has_changed(store: Store, delivery: Delivery, after: float) -> bool:
    await asyncio.sleep(max(0, after))
    finder = Finder(store)
    # One that is gone has not changed: the server removes what has been downloaded.
    return any([await finder.stat(file.path) not in (None, file) for file in delivery.files + delivery.checksums])


def _examine(delivery: Delivery, copies: Mapping[RemoteFile, Path]) -> Download:
    fetched = [file for file in delivery.files if file in copies]
    hashes = {file: _sha256(copies[file]) for file in fetched}
    forms = [list(same) for _, same in groupby(fetched, plain_name)]  # Of each file: plain, gzipped or both.
    files = [same[0] for same in forms]
    listed = "".join(f"{hashes[file]}  {plain_name(file)}\n" for file in files)
    sha256 = hashes[files[0]] if len(files) == 1 else hashlib.sha256(listed.encode()).hexdigest()
    download = Download(delivery.stamp, files, [copies[file] for file in files], sha256)
    if len(fetched) < len(delivery.files):
        problem = f"Only {len(fetched)} of {len(delivery.files)} files could be fetched. Have them all sent again."
        return replace(download, stamp="", problem=problem)
    checksums = {checksum.path.removesuffix(CHECKSUM): copies[checksum] for checksum in delivery.checksums}
    for file in fetched:
        if file.path in checksums and (wrong := _mismatch(file.path, hashes[file], checksums[file.path])):
            return replace(download, problem=wrong, mismatch=True)
    for same in forms:
        if len(same) > 1 and not same_bytes(copies[same[0]], copies[same[1]]):
            problem = f"{same[0].path} and {same[1].path} are both on the server and differ. Delete the wrong one."
            return replace(download, problem=problem)
    return replace(download, vouched=all(any(file.path in checksums for file in same) for same in forms))


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _mismatch(path: str, sha256: str, checksum_file: Path) -> str | None:
    # Without its NULs, UTF-16 as PowerShell writes it is ASCII.
    stated = re.findall(rb"\b[0-9a-f]{64}\b", checksum_file.read_bytes().replace(b"\0", b"").lower())
    if not stated:
        return f"{path}{CHECKSUM} holds no SHA-256. Send it as sha256sum writes it, or delete it."
    if sha256.encode() not in stated:
        return (
            f"{path} does not match {path}{CHECKSUM}: its SHA-256 is {sha256}. "
            "The upload is unfinished or damaged, or the checksum is an old one. Have both sent again."
        )
    return None
