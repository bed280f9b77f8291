"""Applies a plan to a folder, in a way that can be undone."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from stackctl import product
from stackctl.files import write_whole
from stackctl.scaffold.deployment import digest
from stackctl.upgrade.plan import Plan, free_place

STAGE = ".cache/upgrade"
RECORD = "record.json"


def apply(root: Path, plan: Plan) -> None:
    """The archive, which says what release this is, comes last. An upgrade that is cut short can be run again."""
    for path, place in plan.kept_aside.items():
        write_whole(root / place, (root / path).read_bytes())
    _remove(root, plan.remove)
    for path, content in plan.write.items():
        write_whole(root / path, content, executable=product.is_script(content))


@contextmanager
def staged(root: Path, plan: Plan) -> Iterator[Path]:
    """The deployment as the plan would leave it, in another folder. What the plan does not touch is linked."""
    outer, stage = root / STAGE, root / STAGE / root.name
    shutil.rmtree(outer, ignore_errors=True)
    stage.mkdir(parents=True)
    shutil.copymode(root, stage)  # New files take their mode from it, and the build cache compares modes.
    try:
        for neighbour in (entry for entry in root.parent.glob("*") if entry != root):  # For paths such as ../lib.
            (outer / neighbour.name).symlink_to(neighbour)
        touched = {Path(path).parts[0] for path in (*plan.write, *plan.remove, *plan.kept_aside.values())}
        for entry in (entry for entry in root.iterdir() if entry.name != ".git"):
            # A build context cannot hold links, and Docker would make a missing backups/ as root.
            if entry.is_dir() and entry.name in (touched - {"backups", "incoming"}) | {"config", "requirements"}:
                shutil.copytree(entry, stage / entry.name, symlinks=True, ignore=shutil.ignore_patterns("unpacked-*"))
            elif entry.is_file():
                shutil.copy(entry, stage)
            else:
                (stage / entry.name).symlink_to(entry)
        linked = {entry.name for entry in stage.iterdir() if entry.is_symlink()}
        _remove(stage, [path for path in plan.remove if Path(path).parts[0] not in linked])
        for path, content in plan.write.items():
            if Path(path).parts[0] not in linked:
                write_whole(stage / path, content, executable=product.is_script(content))
        yield stage
    finally:
        shutil.rmtree(outer)
        with suppress(OSError):  # It holds other things too.
            outer.parent.rmdir()


def remember(root: Path, plan: Plan, folder: Path) -> None:
    """Keep in `folder` what `undo` needs."""
    for path in (path for path in (*plan.remove, *plan.write) if (root / path).is_file()):
        write_whole(folder / "files" / path, (root / path).read_bytes())
    written = {path: digest(content) for path, content in plan.write.items()}
    write_whole(folder / RECORD, json.dumps({"version": plan.version, "written": written}, indent=1).encode())


def undoing(root: Path, folder: Path) -> Plan:
    """The plan that brings back the files from before an upgrade. One that was edited since is kept aside."""
    record, saved = json.loads((folder / RECORD).read_text()), folder / "files"
    before = {path.relative_to(saved).as_posix(): path.read_bytes() for path in saved.rglob("*") if path.is_file()}
    present = {path: (root / path).read_bytes() for path in (*record["written"], *before) if (root / path).is_file()}
    edited = [
        path
        for path, content in present.items()
        if digest(content) != record["written"].get(path) and content != before.get(path)
    ]
    kept_aside = {path: free_place(root, f"undone/{path}") for path in edited}
    return Plan(record["version"], before, [path for path in present if path not in before], kept_aside)


def _remove(root: Path, paths: list[str]) -> None:
    for path in paths:
        (root / path).unlink(missing_ok=True)
    folders = {root / folder for path in paths for folder in Path(path).parents} - {root}
    for folder in sorted(folders, reverse=True):
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        # A running container would go on seeing a mounted folder that was removed and made again.
        if folder.relative_to(root).as_posix() not in ("config", "dags", "include", "plugins"):
            with suppress(OSError):  # Not empty.
                folder.rmdir()
