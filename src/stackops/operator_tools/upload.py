"""Uploads each file of the tar stream on standard input, under a temporary name until it is whole."""

import io
import sys
import tarfile
from base64 import b64decode
from pathlib import PurePosixPath
from typing import Any

import paramiko
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from stackops import errors
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault


def upload(vault: Vault, folder: str) -> None:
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
    errors.run(lambda: upload(Vault.load(), sys.argv[1]))
