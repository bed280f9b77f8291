"""Prints the UI's address and the logins as JSON."""

import json

from stackops import errors
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault


def credentials(vault: Vault) -> None:
    login = {
        "url": endpoints.airflow_url(vault),
        "username": vault.setting("ADMIN_USERNAME"),
        "password": vault.secrets["admin_password"],
        "cli_password": vault.secrets["cli_password"],
    }
    print(json.dumps(login))


if __name__ == "__main__":
    errors.run(lambda: credentials(Vault.load()))
