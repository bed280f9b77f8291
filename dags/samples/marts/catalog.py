"""Reads the YAML list of tables, and refuses one with a mistake in it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import yaml

from samples.marts import queries

CATALOG_KEYS = {"sources": dict, "tables": list}
TABLE_KEYS = {"name": str, "depends_on": list, "checks": list, "allow_empty": bool}
KINDS = {dict: "a mapping", list: "a list", str: "text", bool: "true or false"}

# Postgres cuts names at 63 characters, and the index's is longer than the table's.
NAME = re.compile(r"[a-z][a-z0-9_]{0,54}")


class CatalogError(ValueError):
    pass


@dataclass(frozen=True)
class Table:
    name: str
    query: str
    columns: list[str]  # none if sqlglot cannot read the query
    checks: list[str]
    allow_empty: bool
    after_tables: list[str]
    after_dags: list[str]


def load_catalog(path: Path) -> list[Table]:
    """The tables, each after those it reads."""
    try:
        catalog = yaml.load(path.read_bytes(), Loader=yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise CatalogError(f"{path} is not valid YAML: {error}") from None
    _check_keys(catalog, CATALOG_KEYS, str(path))
    sources = {str(name).removeprefix("public."): dag for name, dag in catalog.get("sources", {}).items()}
    for name, dag in sources.items():
        if not isinstance(dag, str | None):
            raise CatalogError(f"{path}: source {name!r} must name the one DAG that loads it, or be null.")
    entries = _entries_by_name(catalog.get("tables", []), path)
    marts = {f"marts.{name}": name for name in entries}
    tables = {name: _table(entry, path, sources, marts) for name, entry in entries.items()}
    order = TopologicalSorter({name: table.after_tables for name, table in tables.items()})
    try:
        return [tables[name] for name in order.static_order()]
    except CycleError as error:
        cycle = " reads ".join(reversed(error.args[1]))
        raise CatalogError(f"{path}: these tables form a cycle, so none can be built first: {cycle}.") from None


def _entries_by_name(entries: list[Any], path: Path) -> dict[str, dict[str, Any]]:
    if not entries:
        raise CatalogError(f"{path} lists no tables. Add one under `tables:`.")
    found: dict[str, dict[str, Any]] = {}
    for position, entry in enumerate(entries, 1):
        name = entry.get("name") if isinstance(entry, dict) else None
        where = f"{path}: table {name!r}" if name else f"{path}: table number {position}"
        _check_keys(entry, TABLE_KEYS, where)
        if not name or not NAME.fullmatch(name):
            raise CatalogError(f"{where} needs a `name` of at most 55 of a-z, 0-9 and _, starting with a letter.")
        if name in found:
            raise CatalogError(f"{where} is listed twice.")
        for key in ("depends_on", "checks"):
            if not all(isinstance(item, str) for item in entry.get(key, [])):
                raise CatalogError(f"{where}: each item of `{key}` must be text. Put it in quotes.")
        found[name] = entry
    return found


def _table(entry: dict[str, Any], path: Path, sources: dict[str, str | None], marts: dict[str, str]) -> Table:
    name = entry["name"]
    file = path.parent / "tables" / f"{name}.sql"
    query, columns, reads = _read_query(file, f"{file}: table {name!r}", entry)
    for read in sorted(reads):
        if read not in marts and read not in sources:
            hint = _nearest(f"marts.{read}" if f"marts.{read}" in marts else read, [*marts, *sources])
            raise CatalogError(
                f"{path if 'depends_on' in entry else file}: table {name!r} reads the unknown table {read!r}."
                f"{hint} Every table that is read must be under `tables` or `sources` in {path.name}."
            )
    return Table(
        name,
        query,
        columns,
        checks=entry.get("checks", []),
        allow_empty=entry.get("allow_empty", False),
        after_tables=sorted(marts[read] for read in reads if read in marts),
        after_dags=sorted({dag for read in reads if (dag := sources.get(read))}),
    )


def _read_query(file: Path, where: str, entry: dict[str, Any]) -> tuple[str, list[str], set[str]]:
    """The query's text, its columns, and the tables that must be ready before it."""
    try:
        text = file.read_text(encoding="utf-8-sig").strip().removesuffix(";")
    except FileNotFoundError:
        raise CatalogError(f"{where} has no query. Write its SELECT in that file.") from None
    except UnicodeDecodeError:
        raise CatalogError(f"{where}: the file is not UTF-8. Save it as UTF-8.") from None
    try:
        query = queries.parse(text)
        columns = queries.columns(query)
    except queries.Unreadable as error:
        if "depends_on" not in entry:
            raise CatalogError(
                f"{where}: the SQL cannot be parsed ({error})."
                " If Postgres accepts it, list what it reads in `depends_on`."
            ) from None
        columns = []
    except queries.QueryError as error:
        raise CatalogError(f"{where}: {error}.") from None
    reads = entry["depends_on"] if "depends_on" in entry else queries.tables_read(query)
    return text, columns, {read.removeprefix("public.") for read in reads}


def _check_keys(mapping: Any, kinds: dict[str, Any], where: str) -> None:
    if not isinstance(mapping, dict):
        raise CatalogError(f"{where} must be a mapping with the keys {', '.join(kinds)}.")
    for key, value in mapping.items():
        if key not in kinds:
            hint = _nearest(str(key), kinds)
            raise CatalogError(f"{where} has the unknown key {key!r}.{hint} The keys are {', '.join(kinds)}.")
        if not isinstance(value, kinds[key]):
            raise CatalogError(f"{where}: `{key}` must be {KINDS[kinds[key]]}.")


def _nearest(word: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean {match!r}?" for match in get_close_matches(word, list(known), n=1))
