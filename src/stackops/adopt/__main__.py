"""The container's half of `scripts/stack adopt`. Each step prints what the operator should know.

`prepare` checks and converts a copy in a database of its own, so a refusal leaves the stack as it was.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from stackops import databases, errors
from stackops.airflow_compat import adoption
from stackops.backup import archive, replacing
from stackops.libpq import libpq
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

DROP_THE_COPY = "DROP DATABASE IF EXISTS adopted WITH (FORCE)"


def prepare(vault: Vault, folder: Path) -> None:
    options = json.loads(sys.stdin.buffer.readline())
    with (dump := folder / "old.dump").open("wb") as file:
        shutil.copyfileobj(sys.stdin.buffer, file)
    databases.provision(vault)
    if not options["replace"] and _has_history(vault):
        raise errors.Problem(
            "This stack has runs, connections or variables of its own. To replace them, after a backup, "
            "add --replace. Nothing was changed."
        )
    _as_superuser(vault, DROP_THE_COPY, "CREATE DATABASE adopted OWNER airflow")
    _as_superuser(vault, "REVOKE ALL ON DATABASE adopted FROM PUBLIC")
    try:
        unusable = "The dump is cut off, or is not from `pg_dump --format=custom`. Nothing was changed."
        load = ["pg_restore", "--no-owner", "--no-privileges", "--exit-on-error", str(dump)]
        _run(load, _copy_url(vault), unusable)
        with psycopg.connect(_copy_url(vault)) as copy:
            adoption.check_version(copy)
            adoption.encrypt(copy, options["keys"], vault.secrets["fernet_key"])
            for name in adoption.close_default_logins(copy):
                print(f"The user {name} had Airflow's default password. It no longer works: set a new one.")
            if (own := adoption.set_aside(copy, list(endpoints.connections(vault)))) and options["samples"]:
                raise errors.Problem(
                    f"The sample DAGs would use your connection {', '.join(own)}. Delete dags/samples and "
                    "tests/samples, or begin with `stack init --no-samples`. Nothing was changed."
                )
    except errors.Problem:
        _as_superuser(vault, DROP_THE_COPY)
        raise


def replace(vault: Vault, folder: Path) -> None:
    if _has_history(vault):
        print(f"What was here before is in the backup {archive.save(vault, 'before-adopt').name}.")
    dump, stopped = folder / "adopted.dump", "The adoption stopped, and can be run again."
    _run(["pg_dump", "--format=custom", "--no-privileges", f"--file={dump}"], _copy_url(vault), stopped)
    replacing.replace_database(dump, endpoints.metadata_url(vault))
    _as_superuser(vault, DROP_THE_COPY)


def finish(vault: Vault, _: Path) -> None:
    with psycopg.connect(endpoints.metadata_url(vault)) as metadata:
        for name in adoption.put_back(metadata):
            print(f"Your connection {name} stays in place of the stack's, until .env names another server.")


def _has_history(vault: Vault) -> bool:
    with databases.connect(endpoints.metadata_url(vault), what="the metadata database") as metadata:
        return adoption.has_history(metadata, list(endpoints.connections(vault)))


def _copy_url(vault: Vault) -> str:
    return endpoints.bundled_url("airflow", vault.secrets["metadata_password"], "adopted")


def _as_superuser(vault: Vault, *statements: str) -> None:
    with databases.as_superuser(vault) as server:
        for statement in statements:
            server.execute(statement)


def _run(command: list[str], url: str, failure: str) -> None:
    target, environment = libpq(url)
    done = subprocess.run([*command, f"--dbname={target}"], env=environment, capture_output=True, text=True)
    if done.returncode:  # Only the first line: the others may quote a row.
        raise errors.Problem(f"{failure} {done.stderr.strip().splitlines()[0] if done.stderr else ''}")


def main() -> None:
    with TemporaryDirectory() as folder:
        {"prepare": prepare, "replace": replace, "finish": finish}[sys.argv[1]](Vault.load(), Path(folder))


errors.run(main)
