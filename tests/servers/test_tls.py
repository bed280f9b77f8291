"""Airflow and Celery reach outside servers that take nothing but TLS, with the configuration that we write."""

import os
import subprocess
import sys

import psycopg
import pytest

from stackops.secrets.shares import shares
from stackops.secrets.vault import Vault
from support.containers import container, image
from support.postgres import answers
from support.waiting import wait_until

pytestmark = pytest.mark.servers

CLIENT = """
import asyncio
from airflow import settings
from airflow.providers.celery.executors.celery_executor_utils import app
from sqlalchemy import text
from stackops.celery import broker

ENCRYPTED = text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")

async def encrypted():
    async with settings.async_engine.connect() as connection:
        return await connection.scalar(ENCRYPTED)

assert settings.engine.connect().scalar(ENCRYPTED) and asyncio.run(encrypted())
print("postgres works", flush=True)
app.connection().ensure_connection(max_retries=0)
app.backend.store_result("task", 1, "SUCCESS")
assert broker.connect(app).exists("celery-task-meta-task")
"""


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    folder.chmod(0o755)
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run([*request.split(), "-addext", "subjectAltName=DNS:localhost"], cwd=folder, check=True)
    (folder / "key.pem").chmod(0o644)
    (folder / "password").write_text("secret")
    tls = ["--tls-port", "6379", "--tls-cert-file", "/tls/cert.pem", "--tls-key-file", "/tls/key.pem"]
    open_to_all = ["--port", "0", "--tls-auth-clients", "no", "--protected-mode", "no"]
    volumes, password = {folder: "/tls:ro"}, {"POSTGRES_PASSWORD_FILE": "/tls/password"}
    with (
        container(image("redis"), "redis-server", *tls, *open_to_all, ports=[6379], volumes=volumes) as redis,
        container(image("postgres"), "postgres", ports=[5432], env=password, volumes=volumes) as postgres,
    ):
        url = f"postgresql://postgres:secret@localhost:{postgres.port(5432)}/postgres"
        wait_until(lambda: answers(url), "Postgres")
        postgres.exec("install", "-o", "postgres", "-m", "600", "/tls/key.pem", "/tmp/key.pem")
        with psycopg.connect(url, autocommit=True) as connection:
            for setting in ("ssl_cert_file = '/tls/cert.pem'", "ssl_key_file = '/tmp/key.pem'", "ssl = on"):
                connection.execute(f"ALTER SYSTEM SET {setting}")
            connection.execute("SELECT pg_reload_conf()")
        url += f"?sslmode=verify-full&sslrootcert={folder}/cert.pem"
        wait_until(lambda: answers(url), "Postgres to take TLS")
        yield url, f"rediss://localhost:{redis.port(6379)}/0", folder / "cert.pem"


def connect(tmp_path, metadata, redis):
    vault = Vault()
    vault.apply({"METADATA_URL": metadata, "REDIS_URL": redis})
    (tmp_path / "airflow.cfg").write_text(shares(vault)["control"]["airflow.cfg"])
    environment = os.environ | {"AIRFLOW_CONFIG": str(tmp_path / "airflow.cfg")}
    return subprocess.run([sys.executable, "-c", CLIENT], env=environment, capture_output=True, text=True)


def test_p6_both_work_over_tls(servers, tmp_path):
    metadata, redis, authority = servers
    done = connect(tmp_path, metadata, f"{redis}?ssl_ca_certs={authority}")
    assert done.returncode == 0, done.stderr


def test_p6_a_redis_that_is_not_trusted_is_refused(servers, tmp_path):
    done = connect(tmp_path, *servers[:2])
    assert "postgres works" in done.stdout
    assert "CERTIFICATE_VERIFY_FAILED" in done.stderr
