"""Fills the templates in sql/ with a table's names and query. Values stay bound parameters."""

import functools
import re
from pathlib import Path

from samples.marts.catalog import Table


def statements(step: str, table: Table) -> list[str]:
    """The statements of `exists`, `create`, `insert` or `check`."""
    conditions = [f"count(*) FILTER (WHERE ({check}\n    ) IS NOT TRUE) = 0" for check in table.checks]
    columns = ", ".join(map(_quoted, ["day", *table.columns]))
    parts = {
        "table": full_name(table),
        "index": _quoted(f"{table.name}:day"),
        "columns": f"({columns})" if table.columns else "",
        "query": table.query,
        "conditions": ",\n    ".join([f"count(*) {'>=' if table.allow_empty else '>'} 0", *conditions]),
    }
    # The driver would take the % of LIKE 'C%' for a parameter.
    escaped = {name: re.sub(r"%(?!\(day\)s)", "%%", text) for name, text in parts.items()}
    return [statement.format_map(escaped) for statement in _template(step)]


def full_name(table: Table) -> str:
    return f"marts.{_quoted(table.name)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@functools.cache
def _template(step: str) -> list[str]:
    return (Path(__file__).with_name("sql") / f"{step}.sql").read_text(encoding="utf-8").split(";\n")
