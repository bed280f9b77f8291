"""The `airflow-init` service. Each step can run again, and Airflow is only loaded if something changed."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from typing import Any

from stackkit.version import VERSION
from stackops import databases, errors, migrations, readers
from stackops.airflow_compat.versions import has_airflow_tables, refuse_untested
from stackops.backup import archive, journal
from stackops.declared import applying
from stackops.init import stamps
from stackops.init.permissions import check_readable, hand_over_include
from stackops.migrations import METADATA_MIGRATIONS, WAREHOUSE_MIGRATIONS
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault


def main() -> None:
    refuse_untested()
    journal.finish_interrupted()
    vault = Vault.load()
    uid = int(os.environ["AIRFLOW_UID"])
    hand_over_include()
    check_readable(uid)
    declared = applying.declared(vault)
    databases.provision(vault)
    metadata, warehouse = endpoints.metadata_url(vault), endpoints.warehouse_url(vault)
    with databases.connect(warehouse, what="the warehouse") as connection:
        pending = migrations.pending(connection, WAREHOUSE_MIGRATIONS)
    with databases.connect(metadata, what="the metadata database") as connection:
        applied = stamps.read(connection)
        _check_keys(vault, applied)
        wanted = _wanted(vault)
        new = {name: stamps.of(value) for name, value in wanted.items()}
        changed = {name: wanted[name] for name in wanted if new[name] != applied.get(name)}
        if has_airflow_tables(connection) and (
            "versions" in changed or pending or migrations.pending(connection, METADATA_MIGRATIONS)
        ):
            print(f"Backed up before migrating: {archive.save(vault, 'before-upgrade').name}")
        migrations.migrate(metadata, METADATA_MIGRATIONS)
        # The twins' warehouse first, so that a broken migration is found before it touches real data.
        migrations.migrate(endpoints.scratch_url(vault), WAREHOUSE_MIGRATIONS)
        for name in migrations.migrate(warehouse, WAREHOUSE_MIGRATIONS):
            print(f"Applied {name} to the warehouse.")
        retired = [name for name in applied if name.startswith("user/") and name not in wanted]
        if changed:
            _prepare_airflow(changed | dict.fromkeys(retired), uid)
        stamps.write(connection, {name: new[name] for name in changed}, retired)
        for line in applying.apply(connection, declared, vault.history("fernet_key")):
            print(line)
    readers.provision(vault)
    print("The databases are ready.")


def _wanted(vault: Vault) -> dict[str, Any]:
    """What Airflow's database should hold. Only what changes is written. None removes something."""
    admin = vault.setting("ADMIN_USERNAME")
    connections = dict.fromkeys(["sftp_default_test"]) | endpoints.connections(vault)
    return {
        "versions": [VERSION, version("apache-airflow"), version("apache-airflow-providers-fab")],
        "fernet_key": vault.secrets["fernet_key"],
        f"user/{admin}": {"role": "Admin", "password": vault.secrets["admin_password"]},
        "user/stack-cli": {"role": "Op", "password": vault.secrets["cli_password"]},
        **{f"connection/{name}": fields for name, fields in connections.items()},
        **{f"target/{name}": fields and [fields["host"], fields.get("login")] for name, fields in connections.items()},
    }


def _check_keys(vault: Vault, applied: dict[str, str]) -> None:
    if "fernet_key" in applied and applied["fernet_key"] not in map(stamps.of, vault.history("fernet_key")):
        raise errors.Problem(
            "The metadata database was encrypted with a Fernet key that this stack does not have. "
            "Set FERNET_KEY to it, or run: scripts/stack restore FILE --keys-only"
        )


def _prepare_airflow(changed: dict[str, Any], uid: int) -> None:
    command = [sys.executable, "-m", "stackops.init.airflow_database"]
    if subprocess.run(command, input=json.dumps(changed), text=True, user=uid, group=0).returncode:
        raise errors.Problem("Migrating Airflow's database failed, so nothing was started. The cause is above.")


errors.run(main)
