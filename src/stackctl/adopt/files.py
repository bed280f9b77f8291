"""Brings dags/, include/ and plugins/ across, if each file will mean here what it meant there."""

import filecmp
import shutil
from pathlib import Path

from stackctl.errors import Problem

IGNORE_FILE = ".airflowignore"


def to_copy(old: Path, root: Path) -> list[Path]:
    everything = [path for folder in ("dags", "include", "plugins") for path in sorted((old / folder).rglob("*"))]
    paths = [
        path.relative_to(old)
        for path in everything
        if (path.is_symlink() or path.is_file()) and "__pycache__" not in path.parts
    ]
    if obstacles := [f"  {path}: {why}" for path in paths if (why := _obstacle(path, old, root))]:
        heading = f"Rename or move these in {old}, or in a copy of it. Nothing was changed."
        raise Problem("\n".join([heading, *obstacles]))
    return paths


def copy(paths: list[Path], old: Path, root: Path) -> None:
    for path in paths:
        source, target = old / path, root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists() and not target.is_symlink():
            if source.is_symlink():
                target.symlink_to(source.readlink())
            else:  # With the usual mode: Airflow may run as another user here.
                target.touch(0o777 if source.stat().st_mode & 0o100 else 0o666)
                shutil.copyfile(source, target)
        elif path.name == IGNORE_FILE and source.read_bytes() not in target.read_bytes():
            target.write_bytes(target.read_bytes() + b"\n" + source.read_bytes())


def _obstacle(path: Path, old: Path, root: Path) -> str | None:
    here = root / path
    if path.name != IGNORE_FILE and here.exists() and not filecmp.cmp(old / path, here, shallow=False):
        return "this deployment has another file of that name"
    if path.parts[0] != "dags":
        return None
    if path.match("migrations/*.sql"):
        return "the stack would apply it to its warehouse, as it does every migrations/*.sql"
    return None
