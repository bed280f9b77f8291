"""Proves a backup by restoring it into a scratch database, with the code and the rights of a real restore."""

import secrets
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from stackops import databases
from stackops.backup import archive, journal, replacing
from stackops.backup.archive import Backup
from stackops.errors import Problem
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault


def rehearse(vault: Vault, file: Path) -> None:
    """Raises a Problem, which quotes no row, unless each database in the backup restores."""
    with TemporaryDirectory() as folder, file.open("rb") as source:
        backup = archive.unpack(source, Path(folder))
        for part in backup.parts:
            failures = []
            # An outside server is only troubled if the bundled one lacks its version or its extensions.
            for attempt in [_in_bundled_server, *([_in_own_server] if archive.is_outside(vault, part) else [])]:
                try:
                    attempt(vault, backup, part)
                    break
                except (Problem, psycopg.Error) as error:
                    failures.append(str(error).splitlines()[0])
            else:
                reasons = "\nIn a scratch database on its own server: ".join(failures)
                raise Problem(f"The {part} in {file.name} could not be restored: {reasons}")


def _name(vault: Vault) -> str:
    return f"rehearsal_{vault.first_start['id']}"


def _in_bundled_server(vault: Vault, backup: Backup, part: str) -> None:
    # A full disk would stop the stack's own Postgres. The room is for the tables, their log, and the dump as SQL.
    needed = 3 * backup.manifest.get("bytes", {}).get(part, 0)
    if shutil.disk_usage(backup.folder).free < needed:
        raise Problem(f"Trying it needs {needed / 1e9:.1f} GB of free disk on this machine.")
    name, password = _name(vault), secrets.token_hex()
    with databases.as_superuser(vault) as server:
        _drop(server, name, role=True)  # In case the last one was killed.
        try:
            databases.create_private_database(server, name, password)
            journal.install_extensions(vault, backup, part, name, name)
            _restore(backup, part, endpoints.bundled_url(name, password))
        finally:
            _drop(server, name, role=True)


def _in_own_server(vault: Vault, backup: Backup, part: str) -> None:
    name, url = _name(vault), archive.url_of(vault, part)
    with databases.connect(url, what=f"the {part} database") as server:
        _drop(server, name)
        try:
            server.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
            _restore(backup, part, make_conninfo(url, dbname=name))
        finally:
            _drop(server, name)


def _restore(backup: Backup, part: str, url: str) -> None:
    # Never committed: the backup's grants would open the copy to other roles.
    with replacing.replaced(backup.dump(part), url, backup.postgres_version(part)):
        pass


def _drop(server: psycopg.Connection, name: str, *, role: bool = False) -> None:
    server.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))
    if role:
        server.execute(sql.SQL("DROP ROLE IF EXISTS {}").format(sql.Identifier(name)))
