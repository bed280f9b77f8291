"""Becomes `psql` on one of the stack's databases."""

import os
import sys

from stackops import errors
from stackops.libpq import libpq
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault


def psql(vault: Vault, database: str, *options: str) -> None:
    urls = {
        "warehouse": endpoints.warehouse_url,
        "warehouse_test": endpoints.scratch_url,
        "airflow": endpoints.metadata_url,
    }
    target, environment = libpq(urls[database](vault))
    environment["PGTZ"] = vault.setting("STACK_TIMEZONE")
    os.execvpe("psql", ["psql", "-Xq", "--set=ON_ERROR_STOP=1", *options, target], environment)


if __name__ == "__main__":
    errors.run(lambda: psql(Vault.load(), *sys.argv[1:]))
