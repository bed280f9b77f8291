"""What a query reads and returns, from its text."""

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.scope import traverse_scope


class QueryError(ValueError):
    pass


class Unreadable(QueryError):
    """sqlglot cannot parse it, though Postgres might."""


def parse(sql: str) -> exp.Query:
    try:
        statements = sqlglot.parse(sql, dialect="postgres")
    except ParseError as error:
        first = error.errors[0] if error.errors else None
        raise Unreadable(f"line {first['line']}, at {first['highlight']!r}" if first else error) from None
    except SqlglotError as error:
        raise Unreadable(error) from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise QueryError("it must be one SELECT, with nothing after it")
    for identifier in statements[0].find_all(exp.Identifier):
        if not identifier.quoted and not identifier.this.islower():
            identifier.set("this", identifier.this.lower())  # as Postgres does
    return statements[0]


def tables_read(query: exp.Query) -> set[str]:
    """Names of real tables: not of the query's own CTEs, nor of functions such as generate_series."""
    return {
        ".".join(part.name for part in table.parts)
        for scope in traverse_scope(query)
        for table in scope.tables
        if isinstance(table.this, exp.Identifier) and (table.db or table.name not in scope.cte_sources)
    }


def columns(query: exp.Query) -> list[str]:
    for column in query.selects:
        if column.is_star or not isinstance(column, exp.Alias | exp.Column):
            raise QueryError(f"{column.sql('postgres')} has no name. List each column, with AS where needed")
    names = [column.alias_or_name for column in query.selects]
    if "day" in names:
        raise QueryError("the column day is added for you. Leave it out, or give it another name")
    return names
