"""A person's word on which version of a period's file is the right one."""

from __future__ import annotations

from psycopg import Connection

from stackkit.intake import ledger, versions
from stackkit.intake.fetch import fetch
from stackkit.intake.location import ExpectedFile
from stackkit.intake.versions import Version


class NoSuchVersion(Exception):
    pass


def kept_version(db: Connection, expected: ExpectedFile, number: int | None) -> Version:
    """By its number, or else the last to come."""
    found = [each for each in versions.of(db, expected) if number in (None, each.id)]
    what = f"version {number} of {expected.path}" if number else expected.path
    if not found:
        raise NoSuchVersion(f"There is no {what} among those that were fetched.")
    if not found[-1].kept:
        why = found[-1].problem or "Copies expire after INTAKE_COPY_RETENTION_DAYS."
        raise NoSuchVersion(f"There is no copy of {what}. {why}")
    return found[-1]


def accept(db: Connection, expected: ExpectedFile, number: int | None) -> Version:
    """Runs load this version from now on, until a file with another content comes."""
    last = ledger.last(db, expected)
    if last and last.stamp and not last.version_id and last.outcome not in ledger.ACCEPTED:
        fetch(db, expected)  # Release 0.1 kept no copy of a file that it held back.
    with db.transaction():
        ledger.lock(db, expected)
        version = kept_version(db, expected, number)
        versions.choose(db, version)
        detail = f"Version {version.id} of {version.name} was chosen with `stack accept`."
        ledger.record(db, expected, "chosen", version, detail=detail)
    return version
