"""The bundled Postgres: a database for Airflow, the warehouse and the twins, each closed to the others."""

import time

import psycopg
from psycopg import sql

from stackops.errors import Problem
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

PATIENCE = 180


def connect(*urls: str, what: str) -> psycopg.Connection:
    """Wait for the server, and use the first of `urls` whose password it accepts."""
    deadline = time.monotonic() + PATIENCE
    untried = list(urls)
    while True:
        try:
            return psycopg.connect(untried[0], autocommit=True, connect_timeout=10)
        except psycopg.OperationalError as error:
            if "authentication failed" in str(error) or "does not exist" in str(error):
                untried.pop(0)
            if not untried or time.monotonic() > deadline:
                raise Problem(f"Cannot open {what}: {error}") from None
        time.sleep(0.25)


def as_superuser(vault: Vault, database: str = "postgres") -> psycopg.Connection:
    passwords = vault.history("postgres_password")
    return connect(*(endpoints.bundled_url("postgres", each, database) for each in passwords), what="Postgres")


def has_table(connection: psycopg.Connection, table: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [table]).fetchone() != (None,)


def provision(vault: Vault) -> None:
    with as_superuser(vault) as server:
        for name, password in endpoints.DATABASES.items():
            identifier = sql.Identifier(name)
            if not server.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [name]).fetchone():
                server.execute(sql.SQL("CREATE ROLE {} LOGIN").format(identifier))
            _set_password(server, name, vault.secrets[password])
            if not server.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
                server.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(identifier))
            server.execute(sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(identifier))
        for name in ("warehouse", "warehouse_test"):  # Only these accept the samples' made-up rows.
            server.execute(sql.SQL("ALTER DATABASE {} SET stack.bundled = on").format(sql.Identifier(name)))
        _set_password(server, "postgres", vault.secrets["postgres_password"])


def _set_password(server: psycopg.Connection, role: str, password: str) -> None:
    # Hashed here, so that the password is in no statement that Postgres might log.
    hashed = server.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
    server.execute(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(role), hashed))
