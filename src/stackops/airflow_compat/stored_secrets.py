"""The connections and Variables in the metadata database. Plain SQL, since importing Airflow is slow."""

from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from psycopg import Connection
from psycopg.rows import dict_row

CONNECTIONS = """
    SELECT conn_id, conn_type, host, port, login, schema, password, is_encrypted, extra, is_extra_encrypted
    FROM connection
"""


def read(database: Connection, fernet_keys: list[str]) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
    """Each by its name. What no key decrypts is left out, as Airflow would not find it either."""
    fernet = MultiFernet([Fernet(key) for key in fernet_keys])

    def clear(value: str | None, is_encrypted: bool) -> str | None:
        return fernet.decrypt(value).decode() if value and is_encrypted else value

    connections, variables = {}, {}
    for row in database.cursor(row_factory=dict_row).execute(CONNECTIONS):
        try:
            row["password"] = clear(row["password"], row.pop("is_encrypted"))
            row["extra"] = clear(row["extra"], row.pop("is_extra_encrypted"))
        except InvalidToken:
            continue
        connections[row.pop("conn_id")] = row
    for key, value, is_encrypted in database.execute("SELECT key, val, is_encrypted FROM variable"):
        try:
            variables[key] = clear(value, is_encrypted) or ""
        except InvalidToken:
            continue
    return connections, variables
