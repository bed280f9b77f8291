"""Makes Airflow's database follow the file. A stamp marks each item as the file's, and the rest is left alone."""

from collections.abc import Mapping
from enum import Enum

import psycopg

from stackops.airflow_compat.declared_rows import DEFAULT_POOL, Rows
from stackops.airflow_compat.versions import has_airflow_tables
from stackops.declared import file
from stackops.declared.file import NAME, NOTE, Fields, Item
from stackops.errors import Problem
from stackops.init import stamps
from stackops.secrets.vault import Vault

STAMP = "declared/"
TAKEN_OVER = "taken over"  # In place of a stamp: it was there before the file, and so outlasts it, as after a rollback.


class Change(Enum):
    ADD = "added the {}."
    UPDATE = "updated the {}."
    TAKE_OVER = "took over the {}, which was made in Airflow."
    REMOVE = "removed the {}."
    RELEASE = "kept the {}, which is no longer declared, since it was made or edited in Airflow."
    CLASH = "the {} was made in Airflow, and differs from the file. Make the two the same, or remove either."


def declared(vault: Vault) -> dict[Item, Fields]:
    return file.read(vault.all_own_variables, file.PATH)


def changes(
    wanted: Mapping[Item, Fields], present: Mapping[Item, Fields], ours: Mapping[Item, str]
) -> dict[Item, Change]:
    """`ours` has the stamps of what was declared before. An item from the UI is taken over if it is the same."""
    found = {}
    for item, fields in wanted.items():
        if item not in present or (item not in ours and present[item] == DEFAULT_POOL.get(item)):
            found[item] = Change.ADD
        elif item not in ours:
            found[item] = Change.TAKE_OVER if _essence(present[item]) == _essence(fields) else Change.CLASH
        elif present[item] != _described(fields, present[item], ours[item]):
            found[item] = Change.UPDATE
    for item in (item for item in ours if item not in wanted):
        edited = item in present and stamps.of(present[item]) != ours[item]
        found[item] = Change.RELEASE if edited else Change.REMOVE
    return found


def rehearse(connection: psycopg.Connection, wanted: Mapping[Item, Fields], keys: list[str]) -> None:
    if wanted and has_airflow_tables(connection):
        found = changes(wanted, Rows(connection, keys).read(wanted), dict.fromkeys(_ours(connection), ""))
        if clashes := [_said(item, change) for item, change in found.items() if change == Change.CLASH]:
            raise Problem("\n".join(clashes))


def apply(connection: psycopg.Connection, wanted: Mapping[Item, Fields], keys: list[str]) -> list[str]:
    """Returns what it did. A clash does not stop the start, as it takes a running Airflow to settle one."""
    rows, ours = Rows(connection, keys), _ours(connection)
    with connection.transaction():
        found = changes(wanted, present := rows.read([*wanted, *ours]), ours)
        for item, change in found.items():
            stamp = STAMP + "/".join(item)
            if change == Change.TAKE_OVER or (change == Change.UPDATE and ours[item] == TAKEN_OVER):
                rows.write(item, _described(wanted[item], present[item], TAKEN_OVER))
                stamps.write(connection, {stamp: TAKEN_OVER}, [])
            elif change in (Change.ADD, Change.UPDATE):
                rows.write(item, wanted[item])
                stamps.write(connection, {stamp: stamps.of(wanted[item])}, [])
            elif change != Change.CLASH:
                stamps.write(connection, {}, [stamp])
                if change == Change.REMOVE:
                    rows.remove(item)
    return [_said(item, change) for item, change in found.items()]


def _ours(connection: psycopg.Connection) -> dict[Item, str]:
    ours = {
        name.removeprefix(STAMP): stamp for name, stamp in stamps.read(connection).items() if name.startswith(STAMP)
    }
    return {name.partition("/")[::2]: stamp for name, stamp in ours.items()}


def _described(fields: Fields, present: Fields, stamp: str) -> Fields:
    """Our note does not replace a person's description."""
    keep = stamp == TAKEN_OVER and fields["description"] == NOTE
    return fields | {"description": present["description"]} if keep else fields


def _essence(fields: Fields) -> Fields:
    return fields | {"description": None}


def _said(item: Item, change: Change) -> str:
    return f"{NAME}: {change.value.format(' '.join(item))}"
