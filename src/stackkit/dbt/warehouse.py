"""Lets the runs for several days share one warehouse, which dbt alone cannot.

Two builds of one model would use the same temporary names. And when dbt replaces a table or a view it drops every view
on top of it, although the run for another day has just built that view and is about to read it.
"""

import logging
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from psycopg import Error, sql

from stackkit.dbt.command import IN_THE_PROFILE
from stackkit.dbt.steps import Step

log = logging.getLogger(__name__)

KEY = "hashtextextended('dbt ' || %s, 0)"


def login(connection: Any) -> tuple[dict[str, str], dict[str, str]]:
    """What this connection was opened with: the profile's values, and the rest (such as TLS) as libpq's variables."""
    options = {
        option.envvar.decode(): option.val.decode()
        for option in connection.pgconn.info
        if option.envvar and option.val not in (None, option.compiled) and option.keyword.decode() not in IN_THE_PROFILE
    }
    return {keyword: str(getattr(connection.info, keyword)) for keyword in IN_THE_PROFILE}, options


@contextmanager
def ending_sessions(connection: Any) -> Iterator[str]:
    """Gives an application name, and then ends the sessions that have it. A query outlives a dbt that was killed."""
    name = f"dbt {secrets.token_hex(8)}"
    try:
        yield name
    finally:
        with suppress(Error):  # The server is away, and dbt's own error says more.
            ending = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = %s"
            connection.execute(ending, [name])


def create_schemas(connection: Any, schemas: Iterable[str]) -> None:
    """dbt's `CREATE SCHEMA IF NOT EXISTS` fails when two run at once."""
    for schema in schemas:
        with connection.transaction():
            connection.execute(f"SELECT pg_advisory_xact_lock({KEY})", [schema])
            if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", [schema]).rowcount:
                connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema)))


def exists(connection: Any, table: str) -> bool:
    return bool(
        connection.execute("SELECT FROM pg_class WHERE oid = to_regclass(%s) AND relkind <> 'v'", [table]).rowcount
    )


def drop_if_of_other_days(connection: Any, table: str, column: str, first: str, last: str) -> bool:
    """For a table that has just been created, which dbt does without asking the strategy. Returns whether it was."""
    of_the_days = f"{column} >= date '{first}' AND {column} < date '{last}' + 1"
    if strays := connection.execute(f"SELECT FROM {table} WHERE ({of_the_days}) IS NOT TRUE LIMIT 1").rowcount:
        connection.execute(f"DROP TABLE {table}")
    return bool(strays)


def reserve(connection: Any, step: Step) -> list[str]:
    """Lock what the step reads and writes until the connection closes. Returns the views that it must build again."""
    dropped: set[str] = set()
    while True:
        for relation in sorted({*step.writes, *step.reads}):  # In one order, so that no two wait for each other.
            mode = "" if relation in {*step.writes, *dropped} else "_shared"
            if not connection.execute(f"SELECT pg_try_advisory_lock{mode}({KEY})", [relation]).fetchone()[0]:
                log.info("Waiting for another task that uses %s", relation)
                connection.execute(f"SELECT pg_advisory_lock{mode}({KEY})", [relation])
        found = connection.execute(
            "SELECT name FROM unnest(%s::text[]) name WHERE to_regclass(name) IS NULL", [list(step.views)]
        )
        missing = {name for (name,) in found}
        if missing <= dropped:
            return sorted(missing)
        dropped |= missing
        connection.execute("SELECT pg_advisory_unlock_all()")
