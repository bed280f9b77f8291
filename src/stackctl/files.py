"""Writing files."""

import os
from pathlib import Path

from stackctl.errors import Problem


def write_private(path: Path, text: str) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(text)
    except OSError as error:
        raise Problem(f"Cannot write {path}: {error.strerror}.") from None


def write_whole(path: Path, content: bytes, *, executable: bool = False) -> None:
    """The file is either as it was or complete, wherever this is interrupted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    partial.touch(0o777 if executable else 0o666)
    partial.write_bytes(content)
    partial.replace(path)
