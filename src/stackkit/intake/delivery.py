"""What the server holds for one period, and whether it is complete."""

from __future__ import annotations

import io
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from stackkit.intake import settings
from stackkit.intake.drop import Drop, RemoteFile

CHECKSUM = ".sha256"
CHECKSUM_BYTES = 4096


def names_of(path: str) -> list[str]:
    """Only these exact names count, which leaves out `.part`, `.filepart` and the like."""
    return [path, path + CHECKSUM, f"{path}.gz", f"{path}.gz{CHECKSUM}"]


@dataclass(frozen=True)
class Delivery:
    """A file, its gzipped form or both, and the checksum files beside them."""

    files: tuple[RemoteFile, ...]
    checksums: tuple[RemoteFile, ...]

    @classmethod
    def among(cls, found: Mapping[str, RemoteFile], path: str) -> Delivery | None:
        files = tuple(found[name] for name in (path, f"{path}.gz") if name in found)
        checksums = tuple(found[name] for file in files if (name := file.path + CHECKSUM) in found)
        return cls(files, checksums) if files else None

    @property
    def path(self) -> str:
        return self.files[0].path

    @property
    def version(self) -> str:
        """Changes whenever one of the files does."""
        return " ".join(
            f"{PurePosixPath(file.path).name}:{file.size}:{file.modified}" for file in self.files + self.checksums
        )


async def find(drop: Drop, path: str) -> Delivery | None:
    return Delivery.among(await drop.files(names_of(path)), path)


async def checksum_problem(drop: Drop, delivery: Delivery, hashes: Mapping[str, str]) -> str | None:
    """Why the checksum files do not vouch for the delivery. A file that is not in `hashes` is read."""
    files = {file.path + CHECKSUM: file for file in delivery.files}
    for checksum in delivery.checksums:
        file, content = files[checksum.path], io.BytesIO()
        await drop.download(replace(checksum, size=min(checksum.size, CHECKSUM_BYTES)), content)
        stated = re.findall(rb"\b[0-9a-f]{64}\b", content.getvalue().lower())
        if not stated:
            return f"{checksum.path} holds no SHA-256. Send it as sha256sum writes it, or delete it."
        actual = hashes.get(file.path) or await drop.download(file)
        if actual.encode() not in stated:
            return (
                f"{file.path} does not match {checksum.path}: its SHA-256 is {actual}. "
                "The upload is unfinished or damaged, or the checksum is an old one. Have both sent again."
            )
    return None


class Rest:
    """Tells when a delivery has stopped changing."""

    def __init__(self) -> None:
        self._first_seen: dict[str, tuple[str, float]] = {}

    def remaining(self, delivery: Delivery) -> float:
        """Seconds until it has been unchanged for INTAKE_SETTLE_TIME, by its date or by our watching."""
        now = time.monotonic()
        version, since = self._first_seen.get(delivery.path, ("", now))
        if version != delivery.version:
            since = now
            self._first_seen[delivery.path] = (delivery.version, now)
        # SFTP rounds times down to a second. Watching covers a server whose clock runs ahead.
        age = time.time() - max(file.modified + 1 for file in delivery.files + delivery.checksums)
        return max(0.0, settings.number("INTAKE_SETTLE_TIME") - max(age, now - since))
