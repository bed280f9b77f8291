"""The SFTP server's folders, and the record of which files in them are the generator's."""

import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from sample_data.periods import File

FOLDERS = ("sales", "web_events")


class SftpFolder:
    """Use it inside `locked()`: the service and one-off commands share the record."""

    def __init__(self, root: Path, owner: str | None = None) -> None:
        self.root, self.owner = root, owner
        self.state = root / ".sample-data"
        self._written: set[str] = set()
        self._hashes: dict[str, tuple[tuple[int, int, int], str]] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.state.mkdir(mode=0o700, exist_ok=True)
        for folder in FOLDERS:
            (self.root / folder).mkdir(mode=0o755, exist_ok=True)
        with (self.state / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._written = set(self._read("written").splitlines())
            yield

    def names(self) -> list[str]:
        return sorted(f"{folder}/{path.name}" for folder in FOLDERS for path in (self.root / folder).iterdir())

    def is_foreign(self, name: str) -> bool:
        """Whether somebody else made this file, or changed it."""
        try:
            facts = (self.root / name).lstat()
            if not stat.S_ISREG(facts.st_mode):
                return True
            version = (facts.st_ino, facts.st_size, facts.st_ctime_ns)
            if name not in self._hashes or self._hashes[name][0] != version:
                with (self.root / name).open("rb") as file:
                    self._hashes[name] = version, hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:  # It was listed a moment ago, so it is an upload being renamed.
            return not any(line.endswith(f" {name}") for line in self._written)
        return f"{self._hashes[name][1]} {name}" not in self._written

    def add(self, file: File) -> bool:
        """Make the file appear whole, unless its name is taken."""
        target, draft = self.root / file.name, self.state / "draft"
        if os.path.lexists(target):
            return False
        # Recorded first, so that after a crash the file is not taken for somebody else's.
        line = f"{hashlib.sha256(file.content).hexdigest()} {file.name}"
        with (self.state / "written").open("a") as record:
            record.write(f"{line}\n")
        self._written.add(line)
        draft.unlink(missing_ok=True)
        draft.write_bytes(file.content)
        draft.chmod(0o644)
        if self.owner:
            shutil.chown(draft, self.owner, self.owner)
        os.utime(draft, (file.period_end.timestamp(),) * 2)
        try:
            target.hardlink_to(draft)  # Unlike a rename, this cannot replace an upload that just began.
        except FileExistsError:
            return False
        finally:
            draft.unlink()
        return True

    def remove_own(self) -> int:
        removed = 0
        for name in self.names():
            if not self.is_foreign(name):
                (self.root / name).unlink(missing_ok=True)
                removed += 1
        return removed

    def stop(self, reason: str) -> None:
        if not self._read("stopped"):
            self._save("stopped", reason)

    def why_stopped(self) -> str:
        """Why the generator has stopped for good, or nothing. A foreign file stops it here."""
        if not self._read("stopped") and (name := next(filter(self.is_foreign, self.names()), None)):
            self.stop(f"it found {'/' + name!r}, which it did not write")
        return self._read("stopped")

    def supplied_until(self) -> datetime | None:
        text = self._read("supplied_until")
        return datetime.fromisoformat(text) if text else None

    def mark_supplied(self, until: datetime) -> None:
        self._save("supplied_until", until.isoformat())

    def _read(self, name: str) -> str:
        path = self.state / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def _save(self, name: str, text: str) -> None:
        draft = self.state / f"{name}.new"
        draft.write_text(text, encoding="utf-8")
        draft.replace(self.state / name)
