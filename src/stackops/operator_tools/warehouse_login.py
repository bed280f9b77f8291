"""The container's half of `scripts/stack warehouse-login`. Prints the logins that there are afterwards, as JSON."""

import json
import secrets
import sys

from stackops import databases, errors, readers
from stackops.secrets import vault as vaults
from stackops.secrets.vault import READER, Vault


def change(action: str, name: str = "") -> dict[str, str]:
    vault = Vault.load(vaults.PATH)
    if action == "list":
        return vault.readers
    if action == "revoke":
        if not vault.secrets.pop(READER + name, None):
            raise errors.Problem(f"There is no login {name}. There are: {', '.join(vault.readers) or 'none'}.")
    else:
        readers.refuse_taken(vault, name)
        if action == "renew" or name not in vault.readers:
            vault.secrets[READER + name] = secrets.token_hex(24)
    vault.save(vaults.PATH)
    readers.provision(vault)
    if action == "renew":
        with databases.as_superuser(vault) as server:
            readers.end_sessions(server, name)
    return vault.readers


if __name__ == "__main__":
    errors.run(lambda: print(json.dumps(change(*sys.argv[1:]))))
