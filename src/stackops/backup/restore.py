"""Checking a backup, and putting it back."""

import json
import subprocess
import sys
import tarfile
from importlib.metadata import distribution
from pathlib import Path
from typing import IO, Any

from stackops import databases
from stackops.backup import archive
from stackops.errors import Problem
from stackops.libpq import libpq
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
        if manifest["format"] > archive.FORMAT or not airflow_knows(manifest["revision"]):
            raise Problem("This backup is from a newer release. Upgrade the stack first. Nothing was changed.")
        for name in REQUIRED | set(manifest["sha256"]):
            if archive.checksum(folder / name) != manifest["sha256"][name]:
                raise Problem(f"This backup is damaged: {name} has the wrong checksum. Nothing was changed.")
    except (tarfile.TarError, FileNotFoundError, ValueError, KeyError, TypeError):
        raise Problem("This file is cut off, or is not a backup of this stack. Nothing was changed.") from None
    return manifest


def airflow_knows(revision: str) -> bool:
    """Whether this Airflow has the migration that the backup's database is at."""
    versions = distribution("apache-airflow-core").locate_file("airflow/migrations/versions")
    return any(f'revision = "{revision}"' in path.read_text() for path in Path(str(versions)).glob("*.py"))


def restore_keys(folder: Path) -> None:
    restored = Vault.load(folder / "vault.json")
    (merged(restored, Vault.load()) if vaults.PATH.exists() else restored).save()


def restore_data(folder: Path) -> None:
    """Replace both databases of the stack as it is configured now, each in one transaction."""
    current = Vault.load()
    databases.provision(current)
    restore_keys(folder)  # First, so that whichever database is in place can be decrypted.
    # The warehouse first: it is the likelier one to be external, and so to refuse.
    for name, url in reversed(archive.databases(current).items()):
        _replace_database(folder / name, url)
    if (files := folder / "files.tar.gz").exists():
        # Files that came after the backup stay, so that the days they belong to can catch up.
        _run(["tar", "--extract", "--skip-old-files", f"--file={files}", "-C", str(archive.FILES)])
        # Docker gives a volume the image's permissions only while it is empty.
        (archive.FILES / "data").chmod(0o2775)


def replace_with_script(script: Path, url: str) -> None:
    """Empty the database and run a dump in SQL on it, in one transaction."""
    target, environment = libpq(url)
    _run(["sed", "--in-place", "1,30{/^SET transaction_timeout/d}", str(script)])  # Unknown before Postgres 17.
    strict = ["psql", "-Xq", "--single-transaction", "--set=ON_ERROR_STOP=1", target]
    _run([*strict, "--command", EMPTY_THE_DATABASE, "--file", str(script)], environment)


def _replace_database(dump: Path, url: str) -> None:
    script, listing = dump.with_suffix(".sql"), dump.with_suffix(".list")
    target, environment = libpq(url)
    _run(["pg_restore", "--no-owner", "--no-privileges", f"--file={script}", str(dump)])
    replace_with_script(script, url)
    # Grants come separately, because this server may lack the roles that they name.
    entries = _run(["pg_restore", "--list", str(dump)]).splitlines(keepends=True)
    listing.write_text("".join(entry for entry in entries if " ACL " in entry))
    grant = ["pg_restore", "--no-owner", f"--use-list={listing}", f"--dbname={target}", str(dump)]
    if refused := subprocess.run(grant, env=environment, capture_output=True, text=True).stderr:
        print(f"Some grants in {dump.stem} could not be restored:\n{refused}", file=sys.stderr)


def merged(restored: Vault, current: Vault) -> Vault:
    """The backup's secrets, unless it is this stack's own: then secrets that were rotated since stay rotated."""
    same_stack = restored.first_start["id"] == current.first_start["id"]
    kept, other = (current, restored) if same_stack else (restored, current)
    for name in vaults.REMEMBERED:
        kept.earlier[name] = list(dict.fromkeys(kept.history(name) + other.history(name)))[1:]
    kept.settings = current.settings
    return kept


def _run(command: list[str], environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Problem(f"The command stopped, and can be run again. {command[0]} said: {done.stderr.strip()}")
    return done.stdout
