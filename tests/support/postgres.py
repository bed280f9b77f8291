"""A real Postgres, with a fresh migrated warehouse for each test."""

import contextlib
import itertools
import secrets

import psycopg
import pytest

from stackops.migrations import migrate
from support.containers import container, image
from support.isolation import ROOT
from support.waiting import wait_until

_numbers = itertools.count()


def answers(dsn):
    try:
        psycopg.connect(dsn).close()
    except psycopg.OperationalError:
        return False
    return True


@contextlib.contextmanager
def running_postgres(folder):
    """The container, and the server's URL."""
    password = folder / "password"
    password.write_text(secrets.token_hex())
    with container(
        image("postgres"),
        *("postgres", "-c", "fsync=off"),
        ports=[5432],
        env={"POSTGRES_PASSWORD_FILE": "/password"},
        volumes={password: "/password:ro"},
        options=["--tmpfs=/var/lib/postgresql/data"],
    ) as server:
        url = f"postgresql://postgres:{password.read_text()}@127.0.0.1:{server.port(5432)}"
        wait_until(lambda: answers(f"{url}/postgres"), "Postgres")
        yield server, url


@pytest.fixture(scope="session")
def postgres_container(tmp_path_factory):
    with running_postgres(tmp_path_factory.mktemp("postgres")) as started:
        yield started


@pytest.fixture(scope="session")
def postgres(postgres_container):
    """The server's URL, without a database name."""
    return postgres_container[1]


@pytest.fixture
def new_database(postgres):
    def create(migrated=True):
        name = f"warehouse_{next(_numbers)}"
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        if migrated:
            migrate(f"{postgres}/{name}", [ROOT / "src/stackkit", ROOT / "dags"])
        return f"{postgres}/{name}"

    return create


@pytest.fixture
def warehouse(new_database, monkeypatch):
    dsn = new_database()
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", dsn)
    return dsn
