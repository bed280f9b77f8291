"""A stack's vault, backup folder and databases on single servers, for tests of backups that need no Compose."""

import contextlib
import fcntl
import functools
import itertools
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from stackops import databases
from stackops.backup import archive, restore, volumes
from stackops.secrets import endpoints
from stackops.secrets import vault as vaults
from stackops.secrets.vault import Vault
from support.containers import container, image
from support.needs import skip_unless_in_ci
from support.postgres import running_postgres
from support.waiting import wait_until

TOOLS = Path.home() / ".cache/airflow-stack"
REVISION = "1d6611b6ab7c"  # One of Airflow's.
METADATA = f"""
    CREATE TABLE stack_migrations AS SELECT '001_state.sql' AS name, now() AS applied_at;
    CREATE TABLE alembic_version AS SELECT '{REVISION}' AS version_num;
    CREATE TABLE dag_run (dag_id text, logical_date timestamptz, state text, end_date timestamptz);
    CREATE SCHEMA stackkit;
    CREATE TABLE stackkit.applied (name text);
    CREATE TABLE stackkit.progress (name text PRIMARY KEY, up_to timestamptz);
"""
WAREHOUSE = """
    CREATE TABLE stack_migrations (name text PRIMARY KEY);
    CREATE TABLE sales (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text);
"""
_numbers = itertools.count()


@functools.cache
def programs(*packages):
    """The folder of these programs from conda-forge."""
    prefix = TOOLS / "-".join(packages).replace("=", "")
    TOOLS.mkdir(parents=True, exist_ok=True)
    with (TOOLS / "backup-tools.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin").exists():
            if not shutil.which("micromamba"):
                skip_unless_in_ci("The tests of backups install Postgres and restic with micromamba, which is missing.")
            install = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix", prefix]
            subprocess.run([*install, *packages], check=True)
    return prefix / "bin"


def sql(url, statements):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


def _answers(url):
    with contextlib.suppress(psycopg.OperationalError), psycopg.connect(url):
        return True


class Server:
    """A Postgres that is not the stack's."""

    def __init__(self, url):
        self.url = url

    def login(self, role, database):
        return f"postgresql://{role}:secret@{urlsplit(self.url).netloc.rpartition('@')[2]}/{database}"

    def new_role(self, name, rights=""):
        sql(
            f"{self.url}/postgres",
            f"CREATE ROLE {(role := f'{name}_{next(_numbers)}')} LOGIN PASSWORD 'secret' {rights}",
        )
        return role

    def new_database(self, owner=None):
        """The URL of a database whose owner is no superuser, as on a managed server."""
        owner, name = owner or self.new_role("loader"), f"outside_{next(_numbers)}"
        sql(f"{self.url}/postgres", f"CREATE DATABASE {name} OWNER {owner}")
        return self.login(owner, name)

    def as_superuser(self, url):
        return self.url + urlsplit(url).path

    def as_role(self, role, url):
        return self.login(role, urlsplit(url).path[1:])


@pytest.fixture(scope="session")
def outside(postgres):
    return Server(postgres)


@pytest.fixture(scope="session")
def outside_18():
    prefix, password = programs("postgresql=18").parent, secrets.token_hex()
    # It looks for its files where it was installed, which may be under the image's closed /root.
    start = f"""
        chmod 755 /root
        echo {password} > /tmp/password
        runuser -u postgres -- {prefix}/bin/initdb -D /tmp/data --pwfile /tmp/password -E UTF8 --no-sync
        echo 'host all all all scram-sha-256' >> /tmp/data/pg_hba.conf
        exec runuser -u postgres -- {prefix}/bin/postgres -D /tmp/data -c fsync=off -c 'listen_addresses=*'
    """
    options, mounts = ["--entrypoint=sh", "--tmpfs=/tmp"], {prefix: f"{prefix}:ro"}
    with container(image("postgres"), "-ec", start, ports=[5432], volumes=mounts, options=options) as it:
        url = f"postgresql://postgres:{password}@127.0.0.1:{it.port(5432)}"
        wait_until(lambda: _answers(f"{url}/postgres"), "Postgres 18")
        yield Server(url)


@pytest.fixture(scope="session")
def bundled_server(tmp_path_factory):
    """Stands for the service `postgres`. It is not the shared one, because a stack sets its superuser's password."""
    with running_postgres(tmp_path_factory.mktemp("bundled")) as (_, url):
        yield Server(url)


class Machine:
    """What the `backup` container sees. Making one wipes the bundled server, as a new machine has it."""

    def __init__(self, root, server, monkeypatch, settings):
        self.server, self.backups, self.files = server, root / "backups", root / "files"
        for folder in (self.backups, self.files / "data", root / "vault"):
            folder.mkdir(parents=True)
        monkeypatch.setattr(archive, "FOLDER", self.backups)
        monkeypatch.setattr(volumes, "FILES", self.files)
        self.env_file = root / ".env"
        self.env_file.touch()
        monkeypatch.setattr(restore, "ENV_FILE", self.env_file)
        monkeypatch.setattr(vaults, "PATH", root / "vault/vault.json")
        for name in endpoints.DATABASES:
            sql(f"{server.url}/postgres", f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
        vault = Vault(first_start={"id": secrets.token_hex(3), "at": time.time()})
        vault.apply({"POSTGRES_PASSWORD": urlsplit(server.url).password, **settings})
        vault.save(vaults.PATH)
        databases.provision(vault)

    @property
    def vault(self):
        return Vault.load(vaults.PATH)

    def url(self, part):
        return archive.url_of(self.vault, part)

    def sql(self, part, statements):
        return sql(self.url(part), statements)

    def fill(self):
        self.sql("metadata", METADATA)
        self.sql("warehouse", WAREHOUSE)
        self.work("saved")
        return self

    def work(self, word):
        """A run, and its row."""
        self.sql("warehouse", f"INSERT INTO sales (note) VALUES ('{word}')")
        self.sql("metadata", f"INSERT INTO dag_run VALUES ('{word}', '2020-03-05Z', 'success', now())")

    def state(self):
        """The words of `work` that each database has."""
        databases.provision(self.vault)  # As each start does.
        runs = self.sql("metadata", "SELECT dag_id FROM dag_run ORDER BY end_date")
        rows = self.sql("warehouse", "SELECT note FROM sales ORDER BY id")
        return [word for (word,) in runs], [word for (word,) in rows]

    def back_up(self):
        return archive.save(self.vault, "manual")

    def restore(self, file, *parts, **options):
        with file.open("rb") as source:
            restore.restore(source, parts or archive.PARTS, **options)


@pytest.fixture
def new_machine(postgres, bundled_server, tmp_path, monkeypatch):
    """A function from settings to a `Machine`. As in the image, the tools of Postgres 17 come before those of 18."""
    tools = [programs("postgresql=17"), programs("postgresql=18"), programs("restic")]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, tools), os.environ["PATH"]]))
    original, address = endpoints.bundled_url, urlsplit(bundled_server.url).netloc.rpartition("@")[2]
    monkeypatch.setattr(endpoints, "bundled_url", lambda *login: original(*login).replace("postgres:5432", address))
    return lambda **settings: Machine(tmp_path / f"machine-{next(_numbers)}", bundled_server, monkeypatch, settings)
