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
    """The file is as it was or complete, wherever this is interrupted, and as open to others as its folder is."""
    make_folder(path.parent)
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    _like_its_folder(partial, 0o777 if executable else 0o666)
    partial.replace(path)


def make_folder(folder: Path) -> None:
    if folder.exists():
        return
    make_folder(folder.parent)
    folder.mkdir()
    _like_its_folder(folder, 0o2777)


def _like_its_folder(path: Path, mask: int) -> None:
    """Under sudo or a strict umask, the deployment's owner or Airflow could otherwise not use it."""
    folder = path.parent.stat()
    path.chmod(folder.st_mode & mask)
    if os.geteuid() == 0:
        os.chown(path, folder.st_uid, folder.st_gid)
