"""Versioned SQL migrations: each `migrations/NNN_name.sql` is applied once, in a transaction of its own."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg
from psycopg import errors, sql

import stackkit
from stackops.databases import has_table
from stackops.errors import Problem

WAREHOUSE_MIGRATIONS = [Path(stackkit.__file__).parent, Path("/opt/airflow/dags")]
METADATA_MIGRATIONS = [Path(__file__).parent]

RECORD = """
CREATE TABLE IF NOT EXISTS stack_migrations (
    name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now()
);
ALTER TABLE stack_migrations ADD COLUMN IF NOT EXISTS digest text
"""
# What `stack run` applied to the scratch warehouse, and so may be edited before production gets it.
DRAFTS = "CREATE TABLE IF NOT EXISTS stack_draft_migrations (name text PRIMARY KEY, digest text NOT NULL)"
# These say nothing about the migration: a task holds a lock, or it needs an earlier one to have been committed.
INCONCLUSIVE = (errors.LockNotAvailable, errors.DeadlockDetected, errors.UnsafeNewEnumValueUsage, errors.ObjectInUse)

Roots = Iterable[Path | str]


class MigrationFailed(Problem):
    def __init__(self, path: Path, problem: str, fix: str) -> None:
        super().__init__(f"{problem}\n{fix}")
        self.path, self.problem, self.fix = path, problem, fix


def find(roots: Roots) -> dict[str, Path]:
    """Migrations in order, named `<folder>/<file>` so that a pipeline can move without running them again."""
    found: dict[str, Path] = {}
    paths = [path for root in roots for path in Path(root).glob("**/migrations/*.sql") if not _is_dbts(path)]
    for path in sorted(paths, key=lambda path: (path.name, path.parent.parent.name)):
        name = f"{path.parent.parent.name}/{path.name}"
        if name in found:
            raise MigrationFailed(path, f"{path} and {found[name]} have the same name.", "Rename the newer one.")
        found[name] = path
    return found


def readable(roots: Roots) -> dict[str, str]:
    """The text of each. This raises for what is wrong on any database."""
    return {name: _text(path) for name, path in find(roots).items()}


def pending(connection: psycopg.Connection, roots: Roots) -> dict[str, Path]:
    applied: dict[str, str | None] = {}
    if connection.execute("SELECT to_regclass('stack_migrations')").fetchone() != (None,):
        applied = dict(connection.execute("SELECT name, to_jsonb(m) ->> 'digest' FROM stack_migrations m").fetchall())
    found = find(roots)
    for name, path in found.items():
        # The twins' warehouse goes first, so it may have run a migration that then failed on real rows and was mended.
        if applied.get(name) not in (None, _digest(path)) and connection.info.dbname != "warehouse_test":
            raise MigrationFailed(
                path,
                f"The migration {name} was edited after it had run in {connection.info.dbname}, where the edit "
                "would have no effect.",
                "Undo the edit, and put the change into a new migration.",
            )
    return {name: path for name, path in found.items() if name not in applied}


def discard_changed_drafts(connection: psycopg.Connection, roots: Roots) -> list[str]:
    """Empty the scratch warehouse if a draft has been edited or renamed since it ran. Returns those."""
    if connection.info.dbname != "warehouse_test" or not has_table(connection, "stack_draft_migrations"):
        return []
    found = find(roots)
    drafts = connection.execute("SELECT name, digest FROM stack_draft_migrations ORDER BY name").fetchall()
    if changed := [name for name, digest in drafts if name not in found or _digest(found[name]) != digest]:
        connection.execute("DROP OWNED BY CURRENT_USER CASCADE")
    return changed


def migrate(dsn: str, roots: Roots, *, as_drafts: bool = False) -> list[str]:
    with psycopg.connect(dsn, autocommit=True) as connection:
        discard_changed_drafts(connection, roots)
        todo = pending(connection, roots)
        connection.execute(RECORD)
        for name, path in todo.items():
            try:
                with connection.transaction():
                    connection.execute("INSERT INTO stack_migrations (name) VALUES (%s)", [name])
                    if as_drafts:
                        connection.execute(DRAFTS)
                        connection.execute("INSERT INTO stack_draft_migrations VALUES (%s, %s)", [name, _digest(path)])
                    connection.execute(_text(path))
            except psycopg.Error as error:
                raise _failed(name, path, connection, error) from None
        for name, path in find(roots).items():
            noted = "UPDATE stack_migrations SET digest = %s WHERE name = %s AND digest IS NULL"
            connection.execute(noted, [_digest(path), name])
        if not as_drafts and has_table(connection, "stack_draft_migrations"):  # Production gets them next.
            connection.execute("DROP TABLE stack_draft_migrations")
    return list(todo)


def rehearse(connection: psycopg.Connection, roots: Roots) -> None:
    """Run the pending migrations and undo them, beside whatever else uses the database."""
    with rehearsed(connection, roots):
        pass


@contextmanager
def rehearsed(connection: psycopg.Connection, roots: Roots) -> Iterator[Path | None]:
    """They are undone after the block. Gives the one at which it had to stop without a verdict, if any."""
    with connection.transaction(force_rollback=True):
        connection.execute("SET LOCAL lock_timeout = '5s'")
        try:
            discard_changed_drafts(connection, roots)  # As the start will.
        except INCONCLUSIVE:
            yield next(reversed(find(roots).values()))
            return
        todo = pending(connection, roots)
        yield next((path for name, path in todo.items() if not _ran(connection, name, path)), None)


def _is_dbts(path: Path) -> bool:
    """A dbt project or package may have a folder of this name among its models or macros."""
    return any((folder / "dbt_project.yml").exists() for folder in path.parents[2:])


def _ran(connection: psycopg.Connection, name: str, path: Path) -> bool:
    # Within a block, no statement of the migration can commit.
    statements = re.sub(r"(?is)\A((?:\s|--[^\n]*\n)*)BEGIN\s*;(.*)\bCOMMIT\s*;?\s*\Z", r"\1\2", _text(path))
    block = sql.SQL("BEGIN EXECUTE {}; END").format(statements).as_string(connection)
    try:
        connection.execute(sql.SQL("DO {}").format(block))
    except INCONCLUSIVE:
        return False
    except psycopg.Error as error:
        cause, position = error.diag.message_primary or str(error), error.diag.internal_position
        if cause.startswith("EXECUTE of "):  # SQL that only a block refuses.
            return False
        if position and error.diag.internal_query == statements:
            cause += f" (line {len(statements[: int(position)].splitlines())})"
        raise _failed(name, path, connection, cause) from None
    return True


def _failed(name: str, path: Path, connection: psycopg.Connection, cause: object) -> MigrationFailed:
    problem = f"The migration {name} failed in {connection.info.dbname} and was undone: {cause}"
    return MigrationFailed(path, problem, "Correct the file. Migrations run in the order of their files' names.")


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise MigrationFailed(path, f"{path} is not UTF-8.", "Save it as that.") from None


def _digest(path: Path) -> str:
    """Lines of comment and the layout do not count."""
    return hashlib.sha256("".join(re.sub(r"(?m)^\s*--.*", "", _text(path)).split()).encode()).hexdigest()
