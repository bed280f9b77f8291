"""Makes an old metadata database fit for this stack. Plain SQL, since it is not migrated yet."""

import secrets

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from psycopg import Connection, sql
from werkzeug.security import check_password_hash, generate_password_hash

from stackops.airflow_compat.versions import knows_migration
from stackops.errors import Problem

# Table, the column that names a row, the secret column, and the flag that says whether it is encrypted.
SECRETS = [
    ("connection", "conn_id", "password", "is_encrypted"),
    ("connection", "conn_id", "extra", "is_extra_encrypted"),
    ("variable", "key", "val", "is_encrypted"),
    ("trigger", "classpath", "kwargs", None),
]
ASIDE = ".adopted"


def has_history(database: Connection, stack_connections: list[str]) -> bool:
    query = """
        SELECT FROM dag_run WHERE dag_id <> 'smoke'
        UNION ALL SELECT FROM variable
        UNION ALL SELECT FROM connection WHERE conn_id <> ALL(%s) LIMIT 1
    """
    return _exists(database, "dag_run") and database.execute(query, [stack_connections]).rowcount > 0


def check_version(database: Connection) -> None:
    if _exists(database, "stackkit.applied"):
        raise Problem("This database is from a stack like this one. Use `backup` and `restore` for that.")
    if not (_exists(database, "alembic_version") and _exists(database, "dag_version")):
        raise Problem("This is not a database of Airflow 3. Upgrade Airflow 2 first. Nothing was changed.")
    for (revision,) in database.execute("SELECT version_num FROM alembic_version"):
        if not knows_migration(revision):
            raise Problem("This database is from a newer Airflow. Upgrade this stack. Nothing was changed.")


def encrypt(database: Connection, old_keys: list[str], new_key: str) -> None:
    """Encrypt every secret with `new_key`. Airflow's own rotation passes over those stored in clear."""
    new = Fernet(new_key)
    known = MultiFernet([*map(Fernet, old_keys), new])
    for table, label, column, flag in SECRETS:
        # A trigger has no flag. In clear, its arguments are JSON.
        encrypted = sql.Identifier(flag) if flag else sql.SQL("left(kwargs, 1) <> '{'")
        names = [sql.Identifier(each) for each in (table, label, column)]
        select = sql.SQL("SELECT id, {1}, {2}, {3} FROM {0} WHERE {2} <> ''").format(*names, encrypted)
        mark = sql.SQL(", {} = true").format(encrypted) if flag else sql.SQL("")
        update = sql.SQL("UPDATE {0} SET {2} = %s{3} WHERE id = %s").format(*names, mark)
        for row, name, value, is_encrypted in database.execute(select).fetchall():
            try:
                clear = known.decrypt(value.encode()) if is_encrypted else value.encode()
            except InvalidToken:
                raise Problem(
                    f"No Fernet key that was found decrypts the {table} {name}. Give the key with "
                    f"--fernet-key-file FILE, or delete that {table} if its key is lost. Nothing was changed."
                ) from None
            database.execute(update, [new.encrypt(clear).decode(), row])
    if _exists(database, "connection_test_request"):  # Short-lived copies of connections.
        database.execute("DELETE FROM connection_test_request")


def close_default_logins(database: Connection) -> list[str]:
    """Give each user whose password is `airflow` one that nobody knows, and return their names."""
    if not _exists(database, "ab_user"):
        return []
    users = database.execute("SELECT username, password FROM ab_user WHERE password <> ''").fetchall()
    names = [name for name, hashed in users if _is_default(hashed)]
    unknown = generate_password_hash(secrets.token_hex())
    database.execute("UPDATE ab_user SET password = %s WHERE username = ANY(%s)", [unknown, names])
    if _exists(database, "session"):
        database.execute("DELETE FROM session")
    return names


def set_aside(database: Connection, conn_ids: list[str]) -> list[str]:
    """Rename the connections that init is about to overwrite, and return their ids."""
    rename = "UPDATE connection SET conn_id = conn_id || %s WHERE conn_id = ANY(%s) RETURNING conn_id"
    return sorted(name.removesuffix(ASIDE) for (name,) in database.execute(rename, [ASIDE, conn_ids]))


def put_back(database: Connection) -> list[str]:
    aside = database.execute("SELECT conn_id FROM connection WHERE conn_id LIKE %s", [f"%{ASIDE}"])
    names = sorted(name.removesuffix(ASIDE) for (name,) in aside)
    for name in names:
        database.execute("DELETE FROM connection WHERE conn_id = %s", [name])
        database.execute("UPDATE connection SET conn_id = %s WHERE conn_id = %s", [name, name + ASIDE])
    return names


def _is_default(hashed: str) -> bool:
    try:
        return check_password_hash(hashed, "airflow")
    except ValueError:  # A method that Airflow cannot check either.
        return False


def _exists(database: Connection, table: str) -> bool:
    return database.execute("SELECT to_regclass(%s)", [table]).fetchone() != (None,)
