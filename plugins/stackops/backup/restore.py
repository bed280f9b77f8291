"""Checking a backup, and putting it back."""

import json
import subprocess
import tarfile
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from packaging.version import Version

from stackops.backup import archive
from stackops.errors import Problem
from stackops.init import databases
from stackops.secrets import vault as vaults
from stackops.secrets.vault import Vault

REQUIRED = {"vault.json", "metadata.dump", "warehouse.dump"}
EMPTY_THE_DATABASE = "DROP OWNED BY CURRENT_USER CASCADE;\n"


def unpack(source: IO[bytes], folder: Path) -> dict[str, Any]:
    """Unpack a backup and return its manifest, having checked every part against it."""
    try:
        with tarfile.open(fileobj=source, mode="r|") as tar:
            first = tar.next()
            if first is None or first.name != "manifest.json":
                raise ValueError
            tar.extractall(folder, filter="data")
        manifest = json.loads((folder / "manifest.json").read_text())
        if manifest["kind"] != archive.KIND:
            raise ValueError
        if manifest["format"] > archive.FORMAT or Version(manifest["airflow"]) > Version(
            version("apache-airflow")
        ):
            raise Problem(
                "This backup is from a newer release. Upgrade the stack first. Nothing was changed."
            )
        for name in REQUIRED | set(manifest["sha256"]):
            if archive.checksum(folder / name) != manifest["sha256"][name]:
                raise Problem(f"This backup is damaged: {name} has the wrong checksum. Nothing was changed.")
    except (tarfile.TarError, FileNotFoundError, ValueError, KeyError, TypeError):
        raise Problem(
            "This file is cut off, or is not a backup of this stack. Nothing was changed."
        ) from None
    return manifest


def restore_keys(folder: Path) -> None:
    """For a stack whose vault is lost. Where it is not, the keys in use stay as a fallback."""
    restored = Vault.load(folder / "vault.json")
    if vaults.PATH.exists():
        _merge(restored, Vault.load())
    restored.save()


def restore_data(folder: Path) -> None:
    """Replace both databases of the stack as it is configured now, each in one transaction."""
    current, restored = Vault.load(), Vault.load(folder / "vault.json")
    databases.provision(current)
    _merge(restored, current)
    restored.save()  # First, so that whichever database is in place can be decrypted.
    for name, url in archive.databases(current).items():
        script = folder / "restore.sql"
        _run(["pg_restore", "--no-owner", "--no-privileges", f"--file={script}", str(folder / name)])
        target, environment = archive.libpq(url)
        strict = ["psql", "-Xq", "--single-transaction", "--set=ON_ERROR_STOP=1", target]
        _run([*strict, "--command", EMPTY_THE_DATABASE, "--file", str(script)], environment)
    if (files := folder / "files.tar.gz").exists():
        # Files that came after the backup stay, so that the days they belong to can catch up.
        _run(["tar", "--extract", "--skip-old-files", f"--file={files}", "-C", str(archive.FILES)])


def _merge(restored: Vault, current: Vault) -> None:
    for name in vaults.REMEMBERED:
        known = dict.fromkeys(restored.history(name) + current.history(name))
        restored.earlier[name] = list(known)[1:]
    restored.settings = current.settings


def _run(command: list[str], environment: dict[str, str] | None = None) -> None:
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Problem(f"The restore stopped, and can be run again. {command[0]} said: {done.stderr.strip()}")
