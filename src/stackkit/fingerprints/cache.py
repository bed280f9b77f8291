"""Keeps a fingerprint on disk until a file or folder that went into it changes: each task is a new process."""

import hashlib
import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

Stamp = list[int] | None
SETTLED_NS = 2 * 10**9  # A file system's clock is coarse: a second edit within this may leave the same stamp.


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)  # noqa: PTH116 - Making a Path would cost more than the call.
    except (OSError, ValueError):
        return None
    return [status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def load(key: str) -> dict[str, str] | None:
    try:
        with _file(key).open("rb") as file:
            if os.fstat(file.fileno()).st_uid != os.getuid():
                return None
            found, stamps = json.load(file)
    except (OSError, ValueError):
        return None
    return found if all(stamp(path) == was for path, was in stamps.items()) else None


def save(key: str, found: dict[str, str], stamps: dict[str, Stamp]) -> None:
    if any(each and time.time_ns() - each[-1] < SETTLED_NS for each in stamps.values()):
        return
    stamps = {path if was else _first_missing(path): was for path, was in stamps.items()}
    rules = {str(path): stamp(str(path)) for path in Path(__file__).parent.glob("*.py")}
    with suppress(OSError):
        target = _file(key)
        target.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=target.parent, delete=False) as draft:
            json.dump([found, stamps | rules], draft)
        Path(draft.name).replace(target)


def _first_missing(path: str) -> str:
    """Each import is looked for under some thirty names. One missing folder stands for all that would be in it."""
    folder = str(Path(path).parent)
    return path if folder == path or stamp(folder) else _first_missing(folder)


def _file(key: str) -> Path:
    return Path(tempfile.gettempdir(), f"stackkit-fingerprints-{os.getuid()}", hashlib.sha256(key.encode()).hexdigest())
