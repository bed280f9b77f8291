"""The bundled Postgres: a database for Airflow, the warehouse and the twins, each closed to the others."""

import time

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from stackops.errors import Problem
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault

PATIENCE = 180
BUNDLED = {"metadata": "airflow", "warehouse": "warehouse"}
READERS = "warehouse_readers"  # The role that each read-only login belongs to.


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


def address(url: str) -> str:
    """Which database a URL leads to, without its login."""
    parts = conninfo_to_dict(url)
    return f"{parts.get('host')}:{parts.get('port') or 5432}/{parts.get('dbname')}"


def has_table(connection: psycopg.Connection, table: str) -> bool:
    return connection.execute("SELECT to_regclass(%s)", [table]).fetchone() != (None,)


def provision(vault: Vault) -> None:
    with as_superuser(vault) as server:
        for name, password in endpoints.DATABASES.items():
            create_private_database(server, name, vault.secrets[password])
        for name in ("warehouse", "warehouse_test"):  # Only these accept the samples' made-up rows.
            server.execute(sql.SQL("ALTER DATABASE {} SET stack.bundled = on").format(sql.Identifier(name)))
        if not server.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [READERS]).fetchone():
            server.execute(f"CREATE ROLE {READERS}")  # Even with no login yet: a backup's grants may name it.
        set_password(server, "postgres", vault.secrets["postgres_password"])


def create_private_database(server: psycopg.Connection, name: str, password: str) -> None:
    """A database, and a role of the same name that alone may open it. Either may exist already."""
    identifier = sql.Identifier(name)
    if not server.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [name]).fetchone():
        server.execute(sql.SQL("CREATE ROLE {} LOGIN").format(identifier))
    set_password(server, name, password)
    if not server.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
        server.execute(sql.SQL("CREATE DATABASE {0} OWNER {0}").format(identifier))
    server.execute(sql.SQL("REVOKE ALL ON DATABASE {} FROM PUBLIC").format(identifier))


def install_extensions(vault: Vault, database: str, owner: str, extensions: list[tuple[str, str]]) -> None:
    """Install those of the extensions that this server has, each in its schema."""
    with as_superuser(vault, database) as server:
        missing = "SELECT name FROM pg_catalog.pg_available_extensions WHERE installed_version IS NULL"
        available = {name for (name,) in server.execute(missing)}
        for name, schema in extensions:
            if name not in available:
                continue
            names = sql.Identifier(name), sql.Identifier(schema), sql.Identifier(owner)
            if schema != "pg_catalog":
                server.execute(sql.SQL("CREATE SCHEMA IF NOT EXISTS {1} AUTHORIZATION {2}").format(*names))
            server.execute(sql.SQL("CREATE EXTENSION {0} WITH SCHEMA {1}").format(*names))


def set_password(server: psycopg.Connection, role: str, password: str) -> None:
    # Hashed here, so that the password is in no statement that Postgres might log.
    hashed = server.pgconn.encrypt_password(password.encode(), role.encode(), b"scram-sha-256").decode()
    server.execute(sql.SQL("ALTER ROLE {} PASSWORD {}").format(sql.Identifier(role), hashed))
