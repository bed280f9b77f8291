"""What an upgrade does to each file of a deployment. Working it out changes nothing."""

import gzip
import re
from dataclasses import dataclass, field
from pathlib import Path

from stackctl import locking, product
from stackctl.errors import Problem
from stackctl.product import Files
from stackctl.scaffold import deployment
from stackctl.scaffold.deployment import SAMPLES, Manifest, digest
from stackctl.scaffold.docker_files import ARCHIVE
from stackctl.upgrade import release_0_1
from stackkit.version import VERSION

LOCK, OVERRIDE = "requirements/airflow.txt", "docker-compose.override.yml"
REQUIRED = ("config/airflow.env", "requirements/airflow.in")


@dataclass
class Plan:
    version: str  # That of the deployment now.
    write: Files = field(default_factory=dict)
    remove: list[str] = field(default_factory=list)
    kept_aside: dict[str, str] = field(default_factory=dict)  # Edited files of ours, and where each goes.
    notes: list[str] = field(default_factory=list)


def make(root: Path) -> Plan:
    if (root / ".deploy").exists():
        raise Problem("This folder is a target of `stack deploy`. Upgrade in your repository, commit, and deploy that.")
    if product.is_checkout(root) or release_0_1.is_checkout(root):
        raise Problem("This is a clone of the project. Upgrade it with: git pull && scripts/stack up")
    converting = not (root / ARCHIVE).exists()
    old = release_0_1.manifest(root) if converting else Manifest.read(root)
    if _numbers(old.version) > _numbers(VERSION):
        raise Problem(f"This deployment is at {old.version}, and this `stack` is {VERSION}. Install the newer one.")
    plan = Plan(old.version)
    present = {path: (root / path).read_bytes() for path in old.digests if (root / path).is_file()}
    edited = {path for path, content in present.items() if digest(content) not in old.digests[path]}
    owners, ours = deployment.owners_files(old.name), deployment.our_files(old.name, samples=old.samples)
    if (
        not converting
        and gzip.decompress(_read(root, ARCHIVE)) == gzip.decompress(ours[ARCHIVE])
        and not any(map(_generated, edited | (old.digests.keys() - present)))
    ):
        return plan

    untouched = _untouched_samples(root, old, present.keys() - edited, plan)

    def managed(path: str) -> bool:
        return _generated(path) or _sample(path) in untouched

    ours = {path: content for path, content in ours.items() if managed(path)}
    # One of the owner's files is written where 0.1's copy is unchanged, or where the stack cannot do without it.
    absent = {path for path in (owners if converting else REQUIRED) if not (root / path).exists()}
    plan.write = {path: owners[path] for path in owners if path in absent | (present.keys() - edited)}
    plan.remove = [path for path in present if path not in ours | owners and managed(path)]
    strangers = [path for path in ours if path not in old.digests and (root / path).is_file() and path != ARCHIVE]
    if converting:
        added = [path for path in product.listing(root, list(release_0_1.CODE)) if path not in old.digests]
        plan.remove += added
        strangers += added
        _convert(root, plan, owners, edited)
    wanted = plan.write.get("requirements/airflow.in") or _read(root, "requirements/airflow.in")
    wanted += b"\n" + _read(root, "requirements.txt")
    plan.write[LOCK] = locking.preferred_pins(
        *(_text(each) for each in (owners[LOCK], _read(root, LOCK), wanted))
    ).encode()

    plan.write |= ours
    plan.write = {path: content for path, content in plan.write.items() if path == LOCK or _read(root, path) != content}
    for path in sorted({*edited, *strangers}):
        if path in plan.remove or (path in ours and path in plan.write):
            plan.kept_aside[path] = free_place(root, f"{old.version}/{path}")
    return plan


def _convert(root: Path, plan: Plan, owners: Files, edited: set[str]) -> None:
    for path in (path for path in release_0_1.CARRIED_OVER if path in edited):
        text = _text(_read(root, path))
        if text.startswith(owners[path].decode()):  # By an upgrade that was cut short.
            continue
        lines = release_0_1.owners_lines(path, text)
        plan.write[path] = owners[path] + "".join(f"{line}\n" for line in lines).encode()
        # Names alone: a value may be a secret.
        if names := [
            re.split(r"[^\w.-]", line)[0] or line.split()[0] for line in locking.requirements("\n".join(lines))
        ]:
            plan.notes.append(f"Carried over in {path}: {', '.join(names)}.")
        if removed := release_0_1.removed_lines(path, text):
            plan.notes.append(f"You had taken these out of {path}, and they are back: {', '.join(removed)}.")
    # Git ignored it, so any machine may have its own, with secrets. A pull would overwrite that without a word.
    plan.write.pop(OVERRIDE, None)
    if ".gitignore" in plan.write:
        plan.write[".gitignore"] += f"{OVERRIDE}\n".encode()
    if (root / OVERRIDE).exists():
        plan.notes.append(f"Git goes on ignoring your {OVERRIDE}. If it holds no secret, take it out of .gitignore.")


def _untouched_samples(root: Path, old: Manifest, unchanged: set[str], plan: Plan) -> set[str]:
    """A sample that its owner has changed or deleted is theirs, and a new one would begin to run unasked."""
    known = {_sample(path) for path in old.digests if not _generated(path)}
    files = {*product.listing(root, [SAMPLES]), *(path for path in old.digests if not _generated(path))}
    touched = {_sample(path) for path in files - unchanged}
    for name in sorted(touched & known):
        if (root / SAMPLES / name).exists():
            plan.notes.append(f"{SAMPLES}{name} stays as it is, since you have changed it.")
    return known - touched


def _generated(path: str) -> bool:
    return not path.startswith(SAMPLES)


def _sample(path: str) -> str:
    return path.removeprefix(SAMPLES).partition("/")[0]


def _read(root: Path, path: str) -> bytes:
    return (root / path).read_bytes() if (root / path).is_file() else b""


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig").replace("\r\n", "\n")


def free_place(root: Path, path: str) -> str:
    """Where to keep a file aside."""
    path = f"kept-aside/{path}"
    while (root / path).exists():
        path += ".later"
    return path


def _numbers(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]
