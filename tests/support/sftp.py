"""The `sftp_server` fixture: the stand-in's real OpenSSH server in a container."""

from __future__ import annotations

import io
import json
import socket
import subprocess
import time
from contextlib import closing, contextmanager

import paramiko
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from support.containers import docker, image
from support.waiting import wait_until

FOLDERS = ("sales", "web_events")


def new_key():
    """A fresh ed25519 pair in OpenSSH's formats: (private, public)."""
    key = Ed25519PrivateKey.generate()
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    return private.decode(), public.decode()


class SftpServer:
    """Files are handled as the partner would, over SFTP. Paths are those inside the chroot."""

    host = "127.0.0.1"

    def __init__(self, container_id, port, host_key, keys):
        self.container_id, self.port = container_id, port
        self.host_key = host_key  # the public half
        self.keys = keys  # private keys by user

    def connection(self, user="partner", **extras):
        """The JSON of an Airflow connection to this server; keywords override its extras."""
        extra = {"private_key": self.keys[user], "host_key": self.host_key} | extras
        return json.dumps({"conn_type": "sftp", "host": self.host, "port": self.port, "login": user, "extra": extra})

    @contextmanager
    def transport(self):
        """A connection that has not logged in yet."""
        with closing(paramiko.Transport((self.host, self.port))) as transport:
            transport.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transport.start_client(timeout=30)
            yield transport

    @contextmanager
    def client(self, user="partner"):
        """A paramiko SFTPClient, for whatever the methods below do not cover."""
        with self.transport() as transport:
            transport.auth_publickey(user, paramiko.Ed25519Key.from_private_key(io.StringIO(self.keys[user])))
            with closing(transport.open_sftp_client()) as client:
                yield client

    def put(self, name, content, folder="sales", age=None):
        """Write a file, last modified `age` seconds ago if given, and return its path."""
        path = f"/{folder}/{name}"
        with self.client() as client:
            client.putfo(io.BytesIO(content), path)
            if age is not None:
                client.utime(path, (time.time() - age,) * 2)
        return path

    def append(self, name, content, folder="sales"):
        with self.client() as client, client.open(f"/{folder}/{name}", "ab") as file:
            file.write(content)

    def backdate(self, name, age, folder="sales"):
        with self.client() as client:
            client.utime(f"/{folder}/{name}", (time.time() - age,) * 2)

    def read(self, name, folder="sales"):
        with self.client() as client, client.open(f"/{folder}/{name}", "rb") as file:
            return file.read()

    def names(self, folder="sales"):
        with self.client() as client:
            return sorted(client.listdir(f"/{folder}"))

    def remove(self, name, folder="sales"):
        with self.client() as client:
            client.remove(f"/{folder}/{name}")

    def empty(self):
        docker(
            "exec",
            self.container_id,
            "find",
            *(f"/srv/sftp/{f}" for f in FOLDERS),
            "-mindepth",
            "1",
            "-delete",
        )

    def password_login(self, user, password):
        """Whether the server lets this user in with this password."""
        with self.transport() as transport:
            try:
                transport.auth_password(user, password)
            except paramiko.AuthenticationException:
                return False
            return True

    @contextmanager
    def paused(self):
        """A hung server: connections open, and nothing answers."""
        docker("pause", self.container_id)
        try:
            yield
        finally:
            docker("unpause", self.container_id)

    @contextmanager
    def stopped(self):
        """Connections are refused. The server comes back on the same port, with its files."""
        docker("stop", self.container_id)
        try:
            yield
        finally:
            self.start()

    def start(self):
        docker("start", self.container_id)
        wait_until(self.healthy, "the SFTP server to answer", timeout=60)

    def healthy(self):
        check = ["docker", "exec", self.container_id, "healthcheck"]
        return subprocess.run(check, capture_output=True, check=False).returncode == 0


@contextmanager
def running_server(secrets_dir, *options):
    """A new server with new keys; `options` are for `docker create`."""
    host, partner, reader = new_key(), new_key(), new_key()
    for name, text in {"host_key": host[0], "partner.pub": partner[1], "reader.pub": reader[1]}.items():
        (secrets_dir / name).write_text(text)
        (secrets_dir / name).chmod(0o640)
    # A port that Docker chose would change when the container starts again.
    with socket.create_server((SftpServer.host, 0)) as probe:
        port = probe.getsockname()[1]
    container_id = docker(
        "create",
        f"--publish={SftpServer.host}:{port}:22",
        f"--volume={secrets_dir}:/run/secrets/sftp:ro",
        *options,
        image("sftp"),
    )
    try:
        server = SftpServer(container_id, port, host[1], {"partner": partner[0], "reader": reader[0]})
        server.start()
        yield server
    finally:
        docker("rm", "--force", "--volumes", container_id)


@pytest.fixture(scope="session")
def shared_sftp_server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("sftp")) as server:
        yield server


@pytest.fixture
def sftp_server(shared_sftp_server, monkeypatch):
    """An empty server, exported as the connections sftp_default and sftp_default_test."""
    shared_sftp_server.empty()
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", shared_sftp_server.connection())
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT_TEST", shared_sftp_server.connection("reader"))
    return shared_sftp_server
