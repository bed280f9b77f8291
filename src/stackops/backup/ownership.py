"""What is in a database now, and which of it a restore may drop.

A restore drops only the stack's own objects, and of those only the ones that nothing of another role is built on.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import psycopg

from stackops.backup.dumps import SQL

Address = tuple[int, int]  # A catalog, and an id in it.
Dependency = tuple[Address, Address, bool]  # What, on what, and whether it is a part of that.
PG_CLASS = 1259
# The stack's tables may have been handed to a group that its login belongs to.
ROLES = """
    SELECT coalesce(max(tableowner), current_user), current_user FROM pg_tables
    WHERE tablename = 'stack_migrations' AND schemaname = current_schema()
"""


@dataclass(frozen=True)
class Object:
    address: Address
    kind: str
    name: str
    owner: str | None

    def drop(self) -> str:
        if self.kind == "large object":
            return f"SELECT lo_unlink({self.address[1]});"
        return f"DROP {self.kind.removesuffix(' object')} IF EXISTS {self.name} CASCADE;"


@dataclass(frozen=True)
class Contents:
    roles: tuple[str, str]  # The stack's: the owner of its tables, and its login.
    objects: list[Object]
    dependencies: list[Dependency]
    in_the_way: list[tuple[Address, Address, str]]  # Of loading rows: what, its table, and the SQL that drops it.

    @classmethod
    def read(cls, connection: psycopg.Connection) -> "Contents":
        def rows(name: str) -> list[tuple]:
            return connection.execute((SQL / f"{name}.sql").read_bytes()).fetchall()

        [roles] = connection.execute(ROLES).fetchall()
        with connection.transaction():
            connection.execute("SET LOCAL search_path = ''")  # So that each name has its schema.
            return cls(
                roles,
                [Object((catalog, number), *rest) for catalog, number, *rest in rows("objects")],
                [(row[:2], row[2:4], row[4]) for row in rows("dependencies")],
                [(row[:2], (PG_CLASS, row[2]), row[3]) for row in rows("in_the_way_of_loading")],
            )

    @property
    def ours(self) -> list[Object]:
        return [each for each in self.objects if each.owner in self.roles]

    @property
    def theirs(self) -> list[Object]:
        return [each for each in self.objects if each.owner not in self.roles]

    def needed_by(self, objects: Iterable[Object]) -> set[Address]:
        """These objects, their parts, and all that they are built on."""
        our_tables = {each.address for each in self.ours}
        made_anew = {address for address, table, _ in self.in_the_way if table in our_tables}
        neighbours = defaultdict(list)
        for what, on, is_part in self.dependencies:
            neighbours[what].append(on)
            if is_part:
                neighbours[on].append(what)
        needed: set[Address] = set()
        todo = [each.address for each in objects]
        while todo:
            if (address := todo.pop()) not in needed and address not in made_anew:
                needed.add(address)
                todo += neighbours[address]
        return needed

    def emptying(self, staying: set[Address], schemas: set[str]) -> list[str]:
        """SQL that drops what is ours. Tables that must stay lose their rows, and the named schemas stay too."""
        kept = [each for each in self.ours if each.address in staying]
        dropped = [
            each
            for each in self.ours
            if each.address not in staying and not (each.kind == "schema" and each.name.strip('"') in schemas)
        ]
        ours = {each.address for each in self.ours}
        tables = [each.name for each in kept if each.kind == "table"]
        return [
            *(drop for _, table, drop in self.in_the_way if table in staying and table in ours),
            *(each.drop() for each in dropped),
            *([f"TRUNCATE {', '.join(tables)} RESTART IDENTITY;"] if tables else []),
            # A rollback undoes setval() only in a sequence that was restarted in the same transaction.
            *(f"ALTER SEQUENCE {each.name} RESTART;" for each in kept if each.kind == "sequence"),
        ]
