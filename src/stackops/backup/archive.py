"""Writing a backup: one tar file with both databases, the keys, the files and a manifest of checksums."""

import hashlib
import json
import os
import subprocess
import tarfile
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import psycopg

from stackops.errors import Problem
from stackops.files import replacing
from stackops.libpq import libpq
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

KIND = "airflow-stack backup"
FORMAT = 1
FOLDER = Path("/backups")
FILES = Path("/files")  # The stand-in's SFTP drop, and what tasks wrote.


def databases(vault: Vault) -> dict[str, str]:
    return {"metadata.dump": endpoints.metadata_url(vault), "warehouse.dump": endpoints.warehouse_url(vault)}


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save(vault: Vault, label: str) -> Path:
    """Write a backup to the backup folder, private to that folder's owner."""
    path = FOLDER / f"{label}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.tar"
    owner = FOLDER.stat()
    with replacing(path, 0o600) as file:
        os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        write(vault, file)
    return path


def write(vault: Vault, output: IO[bytes]) -> None:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        vault.save(folder / "vault.json")
        _dump(vault, folder)
        if FILES.exists():
            _pack_files(folder / "files.tar.gz")
        parts = sorted(folder.iterdir())
        manifest = {
            "kind": KIND,
            "format": FORMAT,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "revision": _revision(vault),
            "sha256": {part.name: checksum(part) for part in parts},
        }
        (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))
        with tarfile.open(fileobj=output, mode="w|") as tar:
            for part in [folder / "manifest.json", *parts]:
                tar.add(part, part.name)


def _revision(vault: Vault) -> str:
    """The version of Airflow's schema. Before an upgrade, that is older than the Airflow in this image."""
    with psycopg.connect(endpoints.metadata_url(vault)) as metadata:
        return metadata.execute("SELECT version_num FROM alembic_version").fetchall()[0][0]


def _dump(vault: Vault, folder: Path) -> None:
    try:
        with ExitStack() as stack:
            urls = databases(vault)
            connections = [stack.enter_context(psycopg.connect(url)) for url in urls.values()]
            # Both snapshots are taken back to back, Airflow's first. A task that it shows as done has
            # therefore committed its rows, and one that it shows as running will run again.
            snapshots = [each.execute("SELECT pg_export_snapshot()").fetchall()[0][0] for each in connections]
            for (name, url), snapshot in zip(urls.items(), snapshots, strict=True):
                target, environment = libpq(url)
                command = ["pg_dump", "--format=custom", f"--snapshot={snapshot}", f"--file={folder / name}"]
                subprocess.run([*command, target], env=environment, check=True, capture_output=True, text=True)
    except psycopg.Error as error:
        raise Problem(f"The backup failed: {error}") from None
    except subprocess.CalledProcessError as error:
        raise Problem(f"The backup failed: {error.stderr.strip()}") from None


def _pack_files(target: Path) -> None:
    command = ["tar", "--create", "--gzip", "--ignore-failed-read", f"--file={target}", "-C", str(FILES), "."]
    packed = subprocess.run(command, capture_output=True, text=True)
    if packed.returncode > 1:  # 1: a file changed meanwhile, as during an upload.
        raise Problem(f"The backup failed: {packed.stderr.strip()}")
