"""Checks for any table. Each function returns a check; queries may use `%(day)s`, the run's business day."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from airflow.providers.postgres.hooks.postgres import PostgresHook

import stackkit

SQL = Path(__file__).with_name("sql")


def query(file: Path) -> list[tuple[Any, ...]]:
    """In a twin, `warehouse` is the scratch warehouse."""
    with PostgresHook("warehouse").get_conn() as connection:
        cursor = connection.execute(file.read_text(encoding="utf-8"), {"day": stackkit.business_day()})
        return cursor.fetchall() if cursor.description else []


def has_rows(file: Path) -> Callable[[], None]:
    """Two empty results are equal, so a comparison alone passes when nothing was tested."""

    def check() -> None:
        assert query(file), f"{file.name} finds no rows for {stackkit.business_day()}."

    return check


def same_rows(found: Path, expected: Path) -> Callable[[], None]:
    return lambda: assert_same(query(found), query(expected))


def assert_same(found: Iterable[tuple[Any, ...]], expected: Iterable[tuple[Any, ...]]) -> None:
    """In any order, and a repeated row counts each time."""
    have, want = Counter(found), Counter(expected)
    faults = [
        f"{rows.total()} rows {fault}, such as " + " and ".join(_show(row) for row in islice(rows, 2))
        for fault, rows in [("are missing", want - have), ("should not be there", have - want)]
        if rows
    ]
    assert not faults, "; ".join(faults)


def _show(row: tuple[Any, ...]) -> str:
    return f"({', '.join(map(str, row))})"
