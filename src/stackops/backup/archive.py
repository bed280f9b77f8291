"""A backup is one tar file: the databases, the keys, the files, and a manifest of checksums."""

import hashlib
import json
import os
import sys
import tarfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import psycopg

from stackops import databases, libpq
from stackops.airflow_compat.stored_state import schema_revision
from stackops.backup import dumps, volumes
from stackops.backup.replacing import DEFAULT_VERSION
from stackops.errors import Problem
from stackops.files import replacing
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

KIND = "airflow-stack backup"
FORMAT = 1
FOLDER = Path("/backups")
PARTS = ("metadata", "warehouse")
UPGRADES_KEPT, UPGRADE_DAYS_KEPT = 3, 5


def url_of(vault: Vault, part: str) -> str:
    return endpoints.metadata_url(vault) if part == "metadata" else endpoints.warehouse_url(vault)


def is_outside(vault: Vault, part: str) -> bool:
    return bool(vault.setting(f"{part.upper()}_URL"))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


# ---- The backup folder ----


def save(vault: Vault, label: str, parts: Sequence[str] = PARTS) -> Path:
    """Write a backup to the backup folder. One before an upgrade also prunes those before earlier upgrades."""
    moment = datetime.now(UTC)
    while (path := FOLDER / f"{_prefix(vault, label)}{moment:%Y%m%dT%H%M%SZ}.tar").exists():
        moment += timedelta(seconds=1)
    with replacing(path, 0o600) as file:
        give_to_folders_owner(file)
        write(vault, file, parts)
    if label == "before-upgrade":
        for old in outdated_upgrade_backups(saved(vault, label)):
            old.unlink()
    return path


def saved(vault: Vault, label: str) -> list[Path]:
    """This stack's backups with that label, oldest first."""
    return sorted(FOLDER.glob(f"{_prefix(vault, label)}*.tar"))


def outdated_upgrade_backups(oldest_first: list[Path]) -> list[Path]:
    """A day's first one is worth more than the others: if an upgrade is tried many times, only it is from before."""
    first_of_day = {path.name.rpartition("T")[0]: path for path in reversed(oldest_first)}
    kept = {*oldest_first[-UPGRADES_KEPT:], *list(first_of_day.values())[:UPGRADE_DAYS_KEPT]}
    return [path for path in oldest_first if path not in kept]


def give_to_folders_owner(file: IO[bytes]) -> None:
    owner = FOLDER.stat()
    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)


def _prefix(vault: Vault, label: str) -> str:
    # Named after this stack, so that a new or second stack never prunes another's backups.
    return f"{label}-{vault.first_start['id']}-"


# ---- Writing ----


def write(vault: Vault, output: IO[bytes], parts: Sequence[str] = PARTS) -> None:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        vault.save(folder / "vault.json")  # First: see Backup.taken_at.
        try:
            facts = _dump(vault, folder, parts)
            volumes.pack(folder / "files.tar.gz")
        except (psycopg.Error, Problem) as error:
            raise Problem(f"The backup failed: {error}") from None
        files = sorted(folder.iterdir())
        manifest = {
            "kind": KIND,
            "format": FORMAT,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            **facts,
            "sha256": {file.name: checksum(file) for file in files},
        }
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))
        with tarfile.open(fileobj=output, mode="w|") as tar:
            for file in [folder / "manifest.json", *files]:
                tar.add(file, file.name)


def _dump(vault: Vault, folder: Path, parts: Sequence[str]) -> dict[str, Any]:
    facts: dict[str, Any] = {"revision": None, "postgres": {}, "left_out": {}, "bytes": {}}
    with ExitStack() as stack:
        urls = {part: _widest_login(vault, part) for part in PARTS if part in parts}
        connections = {part: stack.enter_context(psycopg.connect(url)) for part, url in urls.items()}
        # The snapshots are taken back to back, Airflow's first. A task that it shows as done has
        # therefore committed its rows, and one that it shows as running will run again.
        export = "SELECT pg_export_snapshot(), set_config('idle_in_transaction_session_timeout', '0', true)"
        snapshots = {part: each.execute(export).fetchall()[0][0] for part, each in connections.items()}
        for part, connection in connections.items():
            left_out = dumps.write(connection, urls[part], folder / f"{part}.dump", f"--snapshot={snapshots[part]}")
            facts["postgres"][part], facts["left_out"][part] = libpq.major_version(connection), left_out
            facts["bytes"][part] = connection.execute("SELECT pg_database_size(current_database())").fetchall()[0][0]
            if left_out:
                print(
                    f"Left out of the {part}, as only other roles may read it: {', '.join(left_out)}", file=sys.stderr
                )
            if part == "metadata":
                facts["revision"] = schema_revision(connection)
    return facts


def _widest_login(vault: Vault, part: str) -> str:
    """In the bundled Postgres the superuser, who can also read what other roles have put there."""
    if is_outside(vault, part):
        return url_of(vault, part)
    with databases.as_superuser(vault) as server:
        return endpoints.bundled_url("postgres", server.info.password, databases.BUNDLED[part])


# ---- Reading ----


@dataclass(frozen=True)
class Backup:
    """One that has been unpacked."""

    folder: Path

    @property
    def manifest(self) -> dict[str, Any]:
        return json.loads((self.folder / "manifest.json").read_text())

    @property
    def parts(self) -> list[str]:
        return [part for part in PARTS if f"{part}.dump" in self.manifest["sha256"]]

    @property
    def vault(self) -> Vault:
        return Vault.load(self.folder / "vault.json")

    @property
    def taken_at(self) -> datetime:
        """Just before the snapshots. The manifest's `created` is after the dumps, which may take hours."""
        return datetime.fromtimestamp((self.folder / "vault.json").stat().st_mtime, UTC)

    def dump(self, part: str) -> Path:
        return self.folder / f"{part}.dump"

    def postgres_version(self, part: str) -> int:
        return self.manifest.get("postgres", {}).get(part, DEFAULT_VERSION)


def unpack(source: IO[bytes], folder: Path) -> Backup:
    """Unpack a backup, and check every file in it against the manifest."""
    backup = Backup(folder)
    try:
        with tarfile.open(fileobj=source, mode="r|") as tar:
            for position, member in enumerate(tar):
                if not member.isfile() or "/" in member.name or (position == 0) != (member.name == "manifest.json"):
                    raise ValueError
                tar.extract(member, folder, filter="data")
        manifest = backup.manifest
        if manifest["kind"] != KIND or not backup.parts:
            raise ValueError
        if manifest["format"] > FORMAT:
            raise Problem("This backup is from a newer release. Upgrade the stack first.")
        for name in {"vault.json", *manifest["sha256"]}:
            if checksum(folder / name) != manifest["sha256"][name]:
                raise Problem(f"This backup is damaged: {name} has the wrong checksum.")
    except (tarfile.TarError, FileNotFoundError, ValueError, KeyError, TypeError):
        raise Problem("This file is cut off, or is not a backup of this stack.") from None
    return backup
