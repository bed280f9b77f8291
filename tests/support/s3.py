"""The `s3_server` fixture: a real MinIO, from conda-forge."""

import fcntl
import functools
import json
import os
import secrets
import shutil
import signal
import subprocess
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import pytest
from botocore.config import Config

from support.containers import container, docker, image
from support.deployment import free_port
from support.needs import skip_unless_in_ci
from support.waiting import wait_until

TOOLS = Path.home() / ".cache/airflow-stack"
REGION = "us-east-1"


@functools.cache
def minio():
    """The program. It is static, so it runs in any container too."""
    program = TOOLS / "minio/bin/minio"
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "minio.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            if not shutil.which("micromamba"):
                skip_unless_in_ci("The S3 tests install MinIO with micromamba, which is missing.")
            install = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
            subprocess.run([*install, "--prefix", TOOLS / "minio", "minio-server"], check=True)
    return program


class S3Server:
    def __init__(self):
        self.access_key, self.secret_key = "tester", secrets.token_hex(12)
        self.url = self.inside_url = None  # For this machine, and for a stack's containers.
        self.bucket = self.process = None
        self.settings = {
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_UPDATE": "off",  # It would ask its maker for a newer release.
            "MINIO_BROWSER": "off",
        }

    @functools.cached_property
    def client(self):
        return boto3.Session(self.access_key, self.secret_key, region_name=REGION).client(
            "s3", endpoint_url=self.url, config=Config(proxies={}, defaults_mode="legacy")
        )

    def connection(self, **changes):
        """The JSON of an Airflow connection to this server; keywords override its fields."""
        extra = {"endpoint_url": self.inside_url or self.url, "region_name": REGION}
        fields = {"conn_type": "aws", "login": self.access_key, "password": self.secret_key, "extra": extra}
        return json.dumps(fields | changes)

    def new_bucket(self):
        self.bucket = f"bucket-{secrets.token_hex(4)}"
        self.client.create_bucket(Bucket=self.bucket)
        return self.bucket

    def put(self, key, content):
        self.client.put_object(Bucket=self.bucket, Key=key, Body=content)

    def read(self, key):
        return self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read()

    def remove(self, key):
        self.client.delete_object(Bucket=self.bucket, Key=key)

    def keys(self):
        return sorted(each["Key"] for each in self.client.list_objects_v2(Bucket=self.bucket).get("Contents", []))

    @contextmanager
    def paused(self):
        """A hung server. Only for the one that runs on this machine."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def wait_until_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ready():
            with suppress(OSError), direct.open(f"{self.url}/minio/health/cluster", timeout=5):
                return True

        wait_until(ready, "MinIO to answer", interval=0.2)


@contextmanager
def s3_beside(stack):
    """A server with one bucket on a stack's network. Its containers reach it at `inside_url`."""
    server, name = S3Server(), f"s3-{secrets.token_hex(3)}"
    networks = "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}"
    network = docker("inspect", "--format", networks, stack.control.container("airflow-worker").id).split()[0]
    with container(
        image("redis"),  # Any small image would do.
        *("server", "--quiet", "/tmp/objects"),
        ports=[9000],
        env=server.settings,
        volumes={minio(): "/minio:ro"},
        options=["--entrypoint=/minio", "--tmpfs=/tmp", f"--network={network}", f"--network-alias={name}"],
    ) as started:
        server.url, server.inside_url = f"http://127.0.0.1:{started.port(9000)}", f"http://{name}:9000"
        server.wait_until_ready()
        server.new_bucket()
        yield server


@contextmanager
def connection_in(stack, conn_id, server):
    """Adds the connection as the manual says, and removes it again."""
    fields = json.loads(server.connection(conn_type="generic"))
    stack.api.post("/connections", fields | {"connection_id": conn_id, "extra": json.dumps(fields["extra"])})
    try:
        yield
    finally:
        stack.sql(f"DELETE FROM connection WHERE conn_id = '{conn_id}'", "airflow")


@pytest.fixture(scope="session")
def shared_s3_server(tmp_path_factory):
    server, address, home = S3Server(), f"127.0.0.1:{free_port()}", tmp_path_factory.mktemp("s3")
    server.url = f"http://{address}"
    command = [minio(), "server", "--quiet", "--address", address, home / "objects"]
    environment = server.settings | {"HOME": str(home), "PATH": os.environ["PATH"]}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as server.process:
        try:
            server.wait_until_ready()
            yield server
        finally:
            server.process.kill()


@pytest.fixture
def s3_server(shared_s3_server, monkeypatch):
    """With a new, empty `bucket`, and exported as the connection aws_default."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    shared_s3_server.new_bucket()
    monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", shared_s3_server.connection())
    return shared_s3_server
