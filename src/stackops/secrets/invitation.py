"""The container's half of `scripts/stack invite` and `join`: a remote worker's share of the secrets."""

import json
import sys
from pathlib import Path

from stackops.files import replacing
from stackops.secrets import own_variables
from stackops.secrets.identities import tunnel_files
from stackops.secrets.shares import shares
from stackops.secrets.vault import Vault


def write() -> None:
    vault = Vault.load()
    tunnel = tunnel_files(vault.secrets["remote_worker_identity"], vault.secrets["gateway_identity"])
    print(json.dumps({"worker": shares(vault)["worker"] | own_variables.remote_share(vault), "tunnel": tunnel}))


def accept() -> None:
    for volume, files in json.load(sys.stdin).items():
        for name, text in files.items():
            with replacing(Path("/shares", volume, name), 0o640) as file:
                file.write(text.encode())


if __name__ == "__main__":
    {"write": write, "accept": accept}[sys.argv[1]]()
