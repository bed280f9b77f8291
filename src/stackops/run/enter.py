"""The start of the service `airflow-run`: readies the scratch warehouse as root, then becomes the given command.

That command runs DAG code. It runs as AIRFLOW_UID, which cannot read the vault, and so cannot open the metadata.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from stackops import databases, errors, migrations
from stackops.airflow_compat import stored_secrets
from stackops.airflow_compat.versions import has_airflow_tables
from stackops.declared import applying
from stackops.run.borrowed import FILE_SETTING, Borrowed
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

SECRETS = Path("/dev/shm/stack-run.json")  # In memory.
FIELDS = ("conn_type", "host", "port", "login", "password", "schema")


def borrow(vault: Vault) -> Borrowed:
    """What production has, and over that what config/airflow_settings.yaml now declares."""
    borrowed = _stored(vault) or Borrowed(
        {name: _as_stored(each) for name, each in endpoints.connections(vault).items()}
    )
    try:
        declared = applying.declared(vault)
    except errors.Problem as problem:  # As for a secret that has come into .env since the last start.
        print(f"{problem}\nThis run goes on with what the last start applied.")
        return borrowed
    for (kind, name), fields in declared.items():
        if kind == "connection":
            borrowed.connections[name] = _as_stored(fields)
        elif kind == "variable":
            borrowed.variables[name] = fields["val"]
    return borrowed


def _stored(vault: Vault) -> Borrowed | None:
    """None before the first start."""
    if vault.first_start.get("provisional"):
        return None
    with databases.connect(endpoints.metadata_url(vault), what="the metadata database") as metadata:
        metadata.execute("SET default_transaction_read_only = on")
        if not has_airflow_tables(metadata):
            return None
        return Borrowed(*stored_secrets.read(metadata, vault.history("fernet_key")))


def _as_stored(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields.get(name) for name in FIELDS} | {"extra": json.dumps(fields["extra"] or {})}


def prepare_scratch_warehouse(vault: Vault) -> None:
    if vault.first_start.get("provisional"):
        databases.provision(vault)
    with databases.connect(endpoints.scratch_url(vault), what="the scratch warehouse") as scratch:
        if changed := migrations.discard_changed_drafts(scratch, migrations.WAREHOUSE_MIGRATIONS):
            print(f"The migration {changed[0]} has changed, so the scratch warehouse starts empty again.")
    migrations.migrate(endpoints.scratch_url(vault), migrations.WAREHOUSE_MIGRATIONS, as_drafts=True)


def main() -> None:
    vault = Vault.load()
    prepare_scratch_warehouse(vault)
    borrowed = borrow(vault)
    for name in [name for name in os.environ if name.startswith("AIRFLOW_CONN_") and not name.endswith("_TEST")]:
        borrowed.environment[name] = os.environ.pop(name)  # Out of reach of a test's own code.
    SECRETS.write_text(borrowed.to_json())
    share = Path(os.environ["AIRFLOW_CONFIG"]).parent
    share.mkdir(parents=True, exist_ok=True)
    (share / "airflow.cfg").touch()
    (share / "first_start").write_text(json.dumps(vault.first_start))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW__DATABASE__")}
    if "--pdb" in sys.argv:  # Ours, or pytest's.
        environment.pop("PYTHONBREAKPOINT", None)
    os.setuid(int(os.environ["AIRFLOW_UID"]))
    os.execvpe(sys.argv[1], sys.argv[1:], environment | {FILE_SETTING: str(SECRETS)})


if __name__ == "__main__":
    errors.run(main)
