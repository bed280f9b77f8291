"""The warehouse's read-only logins. The vault says which there are, and Postgres and their port are made to follow."""

from pathlib import Path

import psycopg
from psycopg import sql

from stackops import databases
from stackops.databases import READERS
from stackops.errors import Problem
from stackops.files import replacing
from stackops.secrets import endpoints
from stackops.secrets.identities import new_identity
from stackops.secrets.vault import Vault

SHARE = Path("/shares/readers")  # What the service `readers` goes by.
MEMBERS = """
    SELECT DISTINCT pg_get_userbyid(member) FROM pg_auth_members
    WHERE roleid = %s::regrole AND shobj_description(member, 'pg_authid') = %s
"""
MARK = "Managed by stack warehouse-login"
# A forgotten transaction must not hold up the loading for long.
SESSION = {"default_transaction_read_only": "on", "idle_in_transaction_session_timeout": "5min"}
# Postgres lets every role write large objects.
CREATING_LARGE_OBJECTS = "FUNCTION lo_create(oid), lo_creat(integer), lo_from_bytea(oid, bytea)"
# Only what lacks the grant, since a grant can clash with a task that is altering the table.
UNREADABLE = """
    SELECT 'USAGE ON SCHEMA ' || quote_ident(nspname) FROM pg_namespace
    WHERE pg_has_role(nspowner, 'USAGE') AND nspname !~ '^pg_' AND NOT has_schema_privilege(%(role)s, oid, 'USAGE')
    UNION ALL
    SELECT format('SELECT ON TABLE %%I.%%I', nspname, relname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE pg_has_role(relowner, 'USAGE') AND nspname !~ '^pg_' AND relkind IN ('r', 'p', 'v', 'm', 'f')
      AND NOT has_table_privilege(%(role)s, c.oid, 'SELECT')
"""


def refuse_taken(vault: Vault, name: str) -> None:
    with databases.as_superuser(vault) as server:
        if name not in _ours(server) and _exists(server, name):
            raise Problem(f"Postgres has another role called {name}. Choose another name.")


def provision(vault: Vault) -> None:
    # The bundled warehouse is out of date once an outside one is in use.
    wanted = {} if vault.setting("WAREHOUSE_URL") else vault.readers
    with databases.as_superuser(vault) as server:
        ours = _ours(server)
        wanted = {name: password for name, password in wanted.items() if name in ours or not _exists(server, name)}
        _write_share(wanted)
        for name in ours - set(wanted):
            _drop(vault, server, name)
        for name, password in wanted.items():
            if name not in ours:
                _create(server, name)
            databases.set_password(server, name, password)
    if wanted:
        _grant(vault)


def end_sessions(server: psycopg.Connection, name: str) -> None:
    server.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s", [name])


def _ours(server: psycopg.Connection) -> set[str]:
    return {name for (name,) in server.execute(MEMBERS, [READERS, MARK])}


def _exists(server: psycopg.Connection, name: str) -> bool:
    return bool(server.execute("SELECT FROM pg_roles WHERE rolname = %s", [name]).rowcount)


def _create(server: psycopg.Connection, name: str) -> None:
    role = sql.Identifier(name)
    with server.transaction():
        server.execute(sql.SQL("CREATE ROLE {} LOGIN IN ROLE {}").format(role, sql.Identifier(READERS)))
        server.execute(sql.SQL("COMMENT ON ROLE {} IS {}").format(role, MARK))
        for setting, value in SESSION.items():
            server.execute(sql.SQL("ALTER ROLE {} SET {} = {}").format(role, sql.Identifier(setting), value))


def _drop(vault: Vault, server: psycopg.Connection, name: str) -> None:
    role = sql.Identifier(name)
    server.execute(sql.SQL("ALTER ROLE {} NOLOGIN").format(role))
    end_sessions(server, name)
    for database in ("warehouse", "warehouse_test"):
        with databases.as_superuser(vault, database) as inside:  # Someone may have let it create tables.
            inside.execute(
                sql.SQL("REASSIGN OWNED BY {0} TO {1}; DROP OWNED BY {0}").format(role, sql.Identifier(database))
            )
    server.execute(sql.SQL("DROP ROLE {}").format(role))


def _grant(vault: Vault) -> None:
    """Not pg_read_all_data, which also reads the hashes of every role's password."""
    with databases.as_superuser(vault, "warehouse") as server:
        server.execute("SET search_path = pg_catalog")
        server.execute(f"REVOKE ALL ON {CREATING_LARGE_OBJECTS} FROM PUBLIC")
        server.execute(f"GRANT EXECUTE ON {CREATING_LARGE_OBJECTS} TO warehouse")
    with databases.connect(endpoints.warehouse_url(vault), what="the warehouse") as owner:
        owner.execute(f"GRANT CONNECT ON DATABASE warehouse TO {READERS}")
        owner.execute(f"ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {READERS}")
        owner.execute(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {READERS}")
        for (privilege,) in owner.execute(UNREADABLE, {"role": READERS}).fetchall():
            owner.execute(f"GRANT {privilege} TO {READERS}")


def _write_share(passwords: dict[str, str]) -> None:
    files = {"logins": "".join(f'"{name}" "{password}"\n' for name, password in passwords.items())}
    if not (SHARE / "identity.pem").exists():
        files["identity.pem"] = new_identity()
    for name, text in files.items():
        with replacing(SHARE / name, 0o640) as file:
            file.write(text.encode())
