"""Versioned SQL migrations: each `migrations/NNN_name.sql` is applied once, in a transaction of its own."""

from collections.abc import Iterable
from pathlib import Path

import psycopg

from stackops.errors import Problem

RECORD = """
CREATE TABLE IF NOT EXISTS stack_migrations (
    name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now()
)
"""


class MigrationFailed(Problem):
    pass


def find(roots: Iterable[Path | str]) -> dict[str, Path]:
    """Migrations in order, named `<folder>/<file>` so that a pipeline can move without running them again."""
    found: dict[str, Path] = {}
    paths = [path for root in roots for path in Path(root).glob("**/migrations/*.sql")]
    for path in sorted(paths, key=lambda path: (path.name, path.parent.parent.name)):
        name = f"{path.parent.parent.name}/{path.name}"
        if name in found:
            raise MigrationFailed(f"{path} and {found[name]} have the same name. Rename the newer one.")
        found[name] = path
    return found


def pending(dsn: str, roots: Iterable[Path | str]) -> dict[str, Path]:
    with psycopg.connect(dsn) as connection:
        connection.execute(RECORD)
        done = {name for (name,) in connection.execute("SELECT name FROM stack_migrations")}
    return {name: path for name, path in find(roots).items() if name not in done}


def migrate(dsn: str, roots: Iterable[Path | str]) -> list[str]:
    todo = pending(dsn, roots)
    with psycopg.connect(dsn, autocommit=True) as connection:
        for name, path in todo.items():
            try:
                with connection.transaction():
                    connection.execute("INSERT INTO stack_migrations (name) VALUES (%s)", [name])
                    connection.execute(path.read_text(encoding="utf-8-sig"))
            except psycopg.Error as error:
                where = connection.info.dbname
                raise MigrationFailed(f"The migration {name} failed in {where} and was undone: {error}") from None
    return list(todo)
