"""Connections, Variables and pools in Airflow's tables, in plain SQL: loading Airflow would slow every start."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psycopg
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from psycopg import sql

Item = tuple[str, str]
# By kind: the table, the column of the name, and the other columns.
TABLES = {
    "connection": (
        "connection",
        "conn_id",
        ("conn_type", "host", "port", "schema", "login", "password", "extra", "description"),
    ),
    "variable": ("variable", "key", ("val", "description")),
    "pool": ("slot_pool", "pool", ("slots", "include_deferred", "description")),
}
# The column that says whether a column is encrypted.
FLAGS = {"password": "is_encrypted", "extra": "is_extra_encrypted", "val": "is_encrypted"}
DEFAULT_POOL = {("pool", "default_pool"): {"slots": 128, "include_deferred": False, "description": "Default pool"}}


class Rows:
    def __init__(self, connection: psycopg.Connection, keys: list[str]) -> None:
        """`keys` are the Fernet keys, the present one first."""
        self.connection, self.fernet = connection, MultiFernet(map(Fernet, keys))

    def read(self, items: Iterable[Item]) -> dict[Item, dict[str, Any]]:
        """Those that exist, decrypted. What is empty in a connection is None, and its extra is parsed."""
        found = {}
        for kind, name in items:
            query = self._statement("SELECT to_jsonb(row) FROM {table} AS row WHERE {key} = %s", kind)
            for (row,) in self.connection.execute(query, [name]):
                fields = {column: self._decrypted(row, column) for column in TABLES[kind][2]}
                if kind == "connection":
                    with suppress(ValueError):
                        fields["extra"] = json.loads(fields["extra"] or "{}")
                    fields = {column: value or None for column, value in fields.items()}
                found[kind, name] = fields
        return found

    def write(self, item: Item, fields: dict[str, Any]) -> None:
        kind, name = item
        values = dict(fields)
        for column in fields.keys() & FLAGS:
            values[FLAGS[column]] = fields[column] is not None
            if fields[column] is not None:
                text = json.dumps(fields[column]) if column == "extra" else fields[column]
                values[column] = self.fernet.encrypt(text.encode()).decode()
        upsert = self._statement(
            "INSERT INTO {table} ({key}, {columns}) VALUES (%s, {places}) "
            "ON CONFLICT ({key}) DO UPDATE SET ({columns}) = ({places})",
            kind,
            columns=sql.SQL(", ").join(map(sql.Identifier, values)),
            places=sql.SQL(", ").join(sql.Placeholder() * len(values)),
        )
        self.connection.execute(upsert, [name, *values.values(), *values.values()])

    def remove(self, item: Item) -> None:
        if item in DEFAULT_POOL:  # No task runs without it.
            self.write(item, DEFAULT_POOL[item])
        else:
            self.connection.execute(self._statement("DELETE FROM {table} WHERE {key} = %s", item[0]), [item[1]])

    def _decrypted(self, row: dict[str, Any], column: str) -> Any:
        if column in FLAGS and row[FLAGS[column]] and row[column]:
            with suppress(InvalidToken):
                return self.fernet.decrypt(row[column]).decode()
        return row[column]

    def _statement(self, text: str, kind: str, **parts: sql.Composable) -> sql.Composed:
        table, key, _ = TABLES[kind]
        return sql.SQL(text).format(table=sql.Identifier(table), key=sql.Identifier(key), **parts)
