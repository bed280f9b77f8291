"""The container's half of `scripts/stack credentials`, `sql` and `upload`."""

import io
import json
import os
import sys
from base64 import b64decode
from pathlib import PurePosixPath
from typing import Any

from stackops import errors
from stackops.backup.archive import libpq
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault


def credentials(vault: Vault) -> None:
    login = {
        "url": endpoints.airflow_url(vault),
        "username": vault.setting("ADMIN_USERNAME", "admin"),
        "password": vault.secrets["admin_password"],
        "cli_password": vault.secrets["cli_password"],
    }
    print(json.dumps(login))


def psql(vault: Vault, database: str, *options: str) -> None:
    urls = {
        "warehouse": endpoints.warehouse_url,
        "warehouse_test": endpoints.scratch_url,
        "airflow": endpoints.metadata_url,
    }
    target, environment = libpq(urls[database](vault))
    environment["PGTZ"] = vault.setting("STACK_TIMEZONE", "UTC")
    os.execvpe("psql", ["psql", "-Xq", "--set=ON_ERROR_STOP=1", *options, target], environment)


def upload(vault: Vault, folder: str) -> None:
    """Upload each file of the tar stream on standard input, under a temporary name until it is whole."""
    import tarfile

    import paramiko
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    server = endpoints.connections(vault)["sftp_default"]
    kind, encoded = server["extra"]["host_key"].split()[:2]
    address = server["host"] if server["port"] == 22 else f"[{server['host']}]:{server['port']}"
    key = None
    if text := server["extra"].get("private_key"):
        loaded = type(load_ssh_private_key(text.encode(), None)).__name__
        reader: Any = {"Ed": paramiko.Ed25519Key, "RS": paramiko.RSAKey}.get(loaded[:2], paramiko.ECDSAKey)
        key = reader.from_private_key(io.StringIO(text))
    try:
        with paramiko.SSHClient() as client, tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as files:
            client.get_host_keys().add(address, kind, paramiko.PKey.from_type_string(kind, b64decode(encoded)))
            login = {"username": server["login"], "password": server.get("password"), "pkey": key}
            client.connect(server["host"], server["port"], timeout=30, look_for_keys=False, **login)
            sftp = client.open_sftp()
            for member in files:
                target, content = str(PurePosixPath("/", folder, member.name)), files.extractfile(member)
                assert content
                sftp.putfo(content, f"{target}.part")
                sftp.posix_rename(f"{target}.part", target)
                print(f"Uploaded {target}")
    except (paramiko.SSHException, OSError) as error:
        raise errors.Problem(f"The upload to {server['host']}:/{folder} failed: {error}") from None


if __name__ == "__main__":
    tools: dict = {"credentials": credentials, "psql": psql, "upload": upload}
    errors.run(lambda: tools[sys.argv[1]](Vault.load(), *sys.argv[2:]))
