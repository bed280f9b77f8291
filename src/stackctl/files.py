"""Writing a file that only its owner can read."""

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
