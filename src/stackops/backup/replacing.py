"""Replacing the stack's objects in one database with those of a dump, in a transaction that the caller commits."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
from psycopg import sql

from stackops import databases, libpq
from stackops.backup import dumps
from stackops.backup.dumps import ROWS, Dump, Entry
from stackops.backup.ownership import Address, Contents
from stackops.backup.psql import Transaction, transaction
from stackops.errors import Problem

DEFAULT_VERSION = 17  # Of a dump that does not say: the bundled Postgres.
REMARKS = ("ACL", "DEFAULT ACL", "COMMENT", "SECURITY LABEL")
# These hold no rows, and may be there already or need rights that the role lacks.
OPTIONAL = (
    *REMARKS,
    *("SCHEMA", "EXTENSION", "PROCEDURAL LANGUAGE", "PUBLICATION", "SUBSCRIPTION", "EVENT TRIGGER"),
    *("FOREIGN DATA WRAPPER", "SERVER", "USER MAPPING", "FOREIGN TABLE"),
)


@contextlib.contextmanager
def replaced(file: Path, url: str, version: int = DEFAULT_VERSION) -> Iterator[Transaction]:
    """The database with the dump in place, not yet committed. `version` is that of the server that was dumped."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with databases.connect(url, what="the database") as connection:
            version = max(version, libpq.major_version(connection))
            dump, present = Dump(file, version), Contents.read(connection)
            staying = present.needed_by(present.theirs)
            kept = _kept_titles(connection, url, present, staying, dump, folder)
        our_roles = {*present.roles, *_dump_owner(dump)}
        other_roles = {each.owner for each in present.theirs if each.owner} - our_roles
        entries, notes = choose(dump.entries, kept, other_roles)
        schemas = {entry.title.removeprefix("SCHEMA - ") for entry in dump.entries if entry.is_a("SCHEMA")}

        def is_optional(entry: Entry) -> bool:
            return entry.is_a(*OPTIONAL) or not (entry.owned_by([*our_roles, ""]) or entry.is_a("TABLE", *ROWS))

        with transaction(url, dump.tools) as session:
            session.notes += notes
            session.run("\n".join(present.emptying(staying, schemas)))
            session.run(sql.SQL("SET LOCAL ROLE {};").format(sql.Identifier(present.roles[0])).as_string())
            for (optional, _), group in itertools.groupby(entries, lambda each: (is_optional(each), each.is_a(*ROWS))):
                dump.write_script(list(group), script := folder / "part.sql")
                session.include(script, optional=optional)
                script.unlink()
            session.run("SET CONSTRAINTS ALL IMMEDIATE;")
            yield session


def replace_database(file: Path, url: str) -> list[str]:
    """Replace one database by itself. Returns notes on what was left out."""
    with replaced(file, url) as session:
        session.commit()
        return session.notes


def extensions(file: Path, version: int) -> list[tuple[str, str]]:
    """The extensions in a dump, each with its schema, in the order in which they can be installed."""
    dump = Dump(file, version)
    if not (entries := [entry for entry in dump.entries if entry.is_a("EXTENSION")]):
        return []
    with TemporaryDirectory() as folder:
        dump.write_script(entries, script := Path(folder, "extensions.sql"))
        found = re.findall(r"(?m)^CREATE EXTENSION IF NOT EXISTS (.+) WITH SCHEMA (.+);$", script.read_text())
    return [(name.strip('"'), schema.strip('"')) for name, schema in found]


def choose(entries: list[Entry], kept: set[str], other_roles: set[str]) -> tuple[list[Entry], list[str]]:
    """The entries to restore, in order, and notes on the rest. A role that has objects here keeps them as they are."""
    titles = {entry.title for entry in entries}
    chosen, notes = [], []
    for entry in entries:
        table = entry.title.replace(" DATA ", " ", 1).replace("SEQUENCE SET ", "SEQUENCE ", 1)
        if entry.is_a("TABLE DATA", "SEQUENCE SET") and table not in titles:
            notes.append(f"Left as it is, since it belongs to an extension: {table}")
        elif entry.owned_by(other_roles):
            notes.append(f"The objects of the role {entry.owner} were left as they are.")
        elif entry.title not in kept and not entry.is_a("COMMENT - EXTENSION"):
            chosen.append(entry)
    return sorted(chosen, key=lambda entry: entry.is_a(*REMARKS)), notes


def _dump_owner(dump: Dump) -> list[str]:
    tables = [entry for entry in dump.entries if entry.is_a("TABLE")]
    return [entry.owner for entry in tables if entry.title.endswith((" stack_migrations", " alembic_version"))]


def _kept_titles(
    connection: psycopg.Connection, url: str, present: Contents, staying: set[Address], dump: Dump, folder: Path
) -> set[str]:
    """The entries for our objects that cannot be dropped. Refuses unless they are still as the backup has them."""
    kept = [each for each in present.ours if each.address in staying and each.kind != "schema"]
    if not kept:
        return set()
    dumps.write(connection, url, folder / "now.dump", "--schema-only")
    now = Dump(folder / "now.dump", libpq.major_version(connection))
    entries = [
        entry
        for entry in now.entries
        if entry.address in staying and entry.owned_by(present.roles) and not entry.is_a(*OPTIONAL, *ROWS)
    ]
    titles = {entry.title for entry in entries}
    saved = [entry for entry in dump.entries if entry.title in titles]
    if now.statements(entries, folder / "now.sql") != dump.statements(saved, folder / "saved.sql"):
        ours = {each.address for each in kept}
        users = [f"the {each.kind} {each.name}" for each in present.theirs if present.needed_by([each]) & ours]
        raise Problem(
            f"The backup defines {' or '.join(each.name for each in kept)} differently, and dropping that would take "
            f"{', '.join(users)} with it. Have the owner drop these, and create them again after the restore."
        )
    return titles
