"""Turns the paths that clients name into files inside the state folders."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from databricks_standin.config import NOTEBOOKS, SCRATCH, VOLUMES
from databricks_standin.protocol import invalid

VOLUME_DEPTH = 3  # catalog, schema, volume


def notebook(path: str) -> Path:
    parts = _parts(path)
    return _inside(NOTEBOOKS, parts[1:] if parts[:1] == ["Workspace"] else parts, path)


def in_volume(path: str, may_be_root: bool = False) -> Path:
    parts = _parts(path)
    if parts[:1] != ["Volumes"] or len(parts) - 1 < VOLUME_DEPTH + (not may_be_root):
        raise invalid(f"{path!r} is not inside a volume: /Volumes/<catalog>/<schema>/<volume>/...")
    return _inside(VOLUMES, parts[1:], path)


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """Write a file so that readers see the old content or all of the new."""
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
        draft.replace(target)


def _parts(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part]
    if not path.startswith("/") or {".", ".."} & set(parts) or not path.isprintable():
        raise invalid(f"The path {path!r} must be absolute, without . or .. or control characters.")
    return parts


def _inside(root: Path, parts: list[str], path: str) -> Path:
    file = root.joinpath(*parts)
    # A notebook may have left a symbolic link.
    if not file.resolve().is_relative_to(root):
        raise invalid(f"The path {path!r} leads out of the workspace.")
    return file
