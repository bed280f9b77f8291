"""What a store holds for one period, and whether it has come to rest."""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stackkit import settings
from stackkit.intake.location import CHECKSUM, ExpectedFile
from stackkit.intake.patterns import fits
from stackkit.intake.stores.base import Absent, Forbidden, RemoteFile, Store

UNFINISHED = (".part", ".filepart", ".partial", ".tmp", ".crdownload")


@dataclass(frozen=True)
class Delivery:
    """The period's files, each plain, gzipped or both, and the checksum files beside them."""

    files: tuple[RemoteFile, ...]
    checksums: tuple[RemoteFile, ...] = ()
    lacks: str | None = None  # Why it is not complete.

    @property
    def path(self) -> str:
        return self.files[0].path

    @property
    def stamp(self) -> str:
        """Changes whenever the name, size or date of one of the files does."""
        return " ".join(map(stamp_of, self.files + self.checksums))


def stamp_of(file: RemoteFile) -> str:
    return f"{posixpath.basename(file.path)}:{file.size}:{file.modified or 0}" + (file.tag and f"/{file.tag}")


def plain_name(file: RemoteFile) -> str:
    return posixpath.basename(file.path).removesuffix(".gz")


def newest(files: Sequence[RemoteFile]) -> RemoteFile:
    """Names that differ only in their numbers are time stamps or counters, which outlast a copy as dates do not."""

    def numbers(file: RemoteFile) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", plain_name(file))]

    if len({re.sub(r"\d+", "0", plain_name(file)) for file in files}) == 1:
        return max(files, key=numbers)
    return max(files, key=lambda file: (file.modified or 0, numbers(file), file.path))


class Finder:
    """Asks for each file by its name, and lists a folder only for a wildcard, once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.denial: str | None = None  # Some servers say "denied" for a file that is not there.
        self._listings: dict[str, list[str]] = {}

    async def find(self, expected: ExpectedFile, taken: Sequence[RemoteFile] = ()) -> Delivery | None:
        """`taken` are the files fetched last. An older one does not become the newest when they are removed."""
        files: list[RemoteFile] = []
        for path in await self._matches(expected) if expected.several else [expected.path]:
            files += filter(None, [await self.stat(path, note_denial=True), await self.stat(f"{path}.gz")])
        count = len(set(map(plain_name, files)))
        if files and expected.several == "newest":
            pattern, here = posixpath.basename(expected.path), set(map(plain_name, files))
            gone = [file for file in taken if plain_name(file) not in here and fits(plain_name(file), pattern)]
            winner = plain_name(newest([*files, *gone]))
            files = [file for file in files if plain_name(file) == winner]
        if not files:
            return None
        checksums = [await self.stat(file.path + CHECKSUM) for file in files]
        lacks = None
        if count < expected.count:
            lacks = f"Only {count} of the {expected.count} files {expected.path} are there."
        elif expected.marker and not await self.stat(expected.marker):
            lacks = f"{expected.path} is not complete until there is a file {expected.marker}."
        return Delivery(tuple(files), tuple(filter(None, checksums)), lacks)

    async def _matches(self, expected: ExpectedFile) -> list[str]:
        folder, pattern = posixpath.split(expected.path)
        if folder not in self._listings:
            try:
                self._listings[folder] = await self.store.names(folder)
            except Absent:
                self._listings[folder] = []
            except Forbidden as error:
                self._listings[folder], self.denial = [], str(error)
        start = re.split(r"[*?]", pattern)[0]
        names = {name.removesuffix(".gz") for name in self._listings[folder] if name.startswith(start)}
        paths = [
            posixpath.join(folder, name)
            for name in sorted(names)
            if fits(name, pattern) and not name.startswith(".") and not name.endswith((CHECKSUM, *UNFINISHED))
        ]
        return [path for path in paths if path != expected.marker]

    async def stat(self, path: str, note_denial: bool = False) -> RemoteFile | None:
        try:
            return await self.store.stat(path)
        except Absent:
            return None
        except Forbidden as error:
            if note_denial:
                self.denial = str(error)
            return None


class SettleTimer:
    """Tells when a delivery has stopped changing."""

    def __init__(self, whole: Iterable[RemoteFile] = ()) -> None:
        self.whole = set(whole)  # These need not settle: we wrote them, or have taken them before.
        self._first_seen: dict[str, tuple[str, float]] = {}
        self._stale_dates: set[str] = set()  # Files that grew while their date stood still.

    def watched(self, delivery: Delivery) -> float:
        """For how many seconds we have seen it as it is."""
        now = time.monotonic()
        stamp, since = self._first_seen.get(delivery.path, ("", now))
        if stamp != delivery.stamp:
            if stamp and _dates(stamp) == _dates(delivery.stamp):
                self._stale_dates.add(delivery.path)
            since = now
            self._first_seen[delivery.path] = (delivery.stamp, now)
        return now - since

    def remaining(self, delivery: Delivery, quiet: float = 0) -> float:
        """Seconds until it has been unchanged for INTAKE_SETTLE_TIME, by its date or by our watching."""
        # Watching covers a server that tells no dates, or whose clock runs ahead.
        watched = self.watched(delivery)

        def unchanged(files: Sequence[RemoteFile]) -> float:
            return watched if delivery.path in self._stale_dates else max(watched, age(files))

        doubtful = self.doubtful(delivery)
        settling = settings.get("INTAKE_SETTLE_TIME") - unchanged(doubtful) if doubtful else 0
        return max(0.0, settling, quiet - unchanged(delivery.files + delivery.checksums))

    def doubtful(self, delivery: Delivery) -> list[RemoteFile]:
        return [file for file in delivery.files + delivery.checksums if file not in self.whole]

    def forget(self, delivery: Delivery) -> None:
        self._first_seen.pop(delivery.path, None)
        self._stale_dates.discard(delivery.path)


def age(files: Sequence[RemoteFile]) -> float:
    """By the store's dates, which are rounded down to a second. 0 if it has none."""
    now = time.time()
    return now - max(file.modified + 1 if file.modified else now for file in files)


def _dates(stamp: str) -> list[str]:
    return re.findall(r":\d+:(\d+)", stamp)
