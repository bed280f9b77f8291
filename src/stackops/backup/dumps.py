"""One database as a file in pg_dump's custom format: writing it, listing it, and turning it into SQL."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psycopg

from stackops import libpq

SQL = Path(__file__).parent / "sql"
ONLY_OTHERS_LARGE_OBJECTS = "SELECT NOT bool_or(pg_has_role(lomowner, 'USAGE')) FROM pg_largeobject_metadata"
ROWS = ("TABLE DATA", "SEQUENCE SET", "MATERIALIZED VIEW DATA", "BLOBS")
# Postgres 17.12 stamps each column with this option. A pg_dump from before then copies it, and older servers refuse it.
COLUMN_STAMP = re.compile(rb"(?m)^ALTER .* SET \(pg_attver=\d+\);$|, pg_attver=\d+|(?<=\()pg_attver=\d+, ")


@dataclass(frozen=True)
class Entry:
    """A line of `pg_restore --list`."""

    number: int
    address: tuple[int, int]  # Its catalog and id in the database that was dumped.
    title: str  # Kind, schema and name: "TABLE DATA public orders".
    owner: str

    def is_a(self, *kinds: str) -> bool:
        return self.title.startswith(tuple(f"{kind} " for kind in kinds))

    def owned_by(self, roles: Iterable[str]) -> bool:
        return any(self.owner == role.rpartition(" ")[2] for role in roles)  # The list does not quote names.


def write(connection: psycopg.Connection, url: str, file: Path, *options: str) -> list[str]:
    """Dump all that the role may read, and return the names of what it may not."""
    unreadable = connection.execute((SQL / "unreadable.sql").read_bytes()).fetchall()
    left_out = [name for name, _ in unreadable]
    exclusions = [f"--exclude-table{'-data' if rows_only else ''}={name}" for name, rows_only in unreadable]
    if connection.execute(ONLY_OTHERS_LARGE_OBJECTS).fetchone() == (True,):
        left_out.append("large objects")
        exclusions.append("--no-blobs")
    target, environment = libpq.libpq(url)
    pg_dump = libpq.tools(libpq.major_version(connection)) / "pg_dump"
    patience = "--lock-wait-timeout=600000"  # Ten minutes. A backup that waited for ever would alert nobody.
    libpq.run([pg_dump, "--format=custom", f"--file={file}", patience, *exclusions, *options, target], environment)
    return left_out


class Dump:
    def __init__(self, file: Path, version: int) -> None:
        """`version` is that of the newest Postgres that is involved."""
        self.file, self.tools = file, libpq.tools(version)
        listing = libpq.run([self.tools / "pg_restore", "--list", file])
        self.entries = [
            Entry(int(number), (int(catalog), int(identifier)), title, owner)
            for number, catalog, identifier, title, owner in re.findall(r"(?m)^(\d+); (\d+) (\d+) (.*) (\S*)$", listing)
        ]

    def write_script(self, entries: Sequence[Entry], script: Path) -> None:
        """The SQL of these entries, to be run inside a transaction that it leaves open."""
        chosen = script.with_suffix(".list")
        chosen.write_text("".join(f"{entry.number};\n" for entry in entries))
        # With --single-transaction there is one COMMIT, at the end. Without it, large objects bring their own.
        options = ["--no-owner", "--no-tablespaces", "--single-transaction", f"--use-list={chosen}", f"--file={script}"]
        libpq.run([self.tools / "pg_restore", *options, self.file])
        if not any(entry.is_a(*ROWS) for entry in entries):
            script.write_bytes(COLUMN_STAMP.sub(b"", script.read_bytes()))
        with script.open("r+b") as file:
            head = file.read(1024).replace(b"\nSET transaction_timeout", b"\n--  transaction_timeout")  # New in 17.
            file.seek(0)
            file.write(head)
            start = file.seek(max(0, script.stat().st_size - 1024))
            file.seek(start + file.read().rindex(b"\nCOMMIT;"))
            file.write(b"\n--")

    def statements(self, entries: Sequence[Entry], script: Path) -> list[str]:
        """The SQL of these entries without its comments, for comparing."""
        self.write_script(entries, script)
        lines = script.read_text(errors="replace").splitlines()
        return sorted(line for line in lines if line and not line.startswith(("--", "\\", "SET ")))
