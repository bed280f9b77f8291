"""The record, in the warehouse, of what happened to each file."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple, cast

from airflow.providers.postgres.hooks.postgres import PostgresHook
from psycopg import Connection

from stackkit.intake.location import ExpectedFile
from stackkit.intake.versions import Version

SQL = Path(__file__).parent / "sql"
ACCEPTED = ("loaded", "removed")
BY_RUNS = (*ACCEPTED, "refused", "missing")  # A run reached the server, and came to a result.
TO_RUN = ("changed", "chosen")
HELD = {
    "broken_resend": "Broken re-send",
    "bad_checksum": "Wrong checksum",
    "incomplete": "Incomplete files",
    "unreadable": "Unreadable file",
}


class LedgerEntry(NamedTuple):
    outcome: str
    version_id: int | None
    stamp: str | None
    sha256: str | None
    row_count: int | None
    total: Decimal | None
    detail: str | None
    recorded_at: datetime
    token: str


@contextmanager
def connect(conn_id: str) -> Iterator[Connection]:
    with closing(cast(Connection, PostgresHook(conn_id).get_conn())) as db:
        db.autocommit = True
        # If this worker's machine vanishes, Postgres frees its locks in a minute instead of two hours.
        db.execute("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3")
        if db.execute("SELECT to_regclass('intake_versions')").fetchall() == [(None,)]:
            raise RuntimeError(
                f"The database of connection {conn_id!r} lacks the ledger's tables. `stack up` makes them in the "
                f"stack's warehouse. For any other database, run the files in {SQL.parent / 'migrations'}."
            )
        yield db


def lock(db: Connection, expected: ExpectedFile) -> None:
    """Have the period to ourselves until the transaction ends."""
    db.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [_lock_name(expected)])


def try_lock(db: Connection, expected: ExpectedFile) -> bool:
    query = "SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))"
    return db.execute(query, [_lock_name(expected)]).fetchall() == [(True,)]


def _lock_name(expected: ExpectedFile) -> str:
    return f"intake {expected.source} {expected.period}"


def run_of(context: Any) -> tuple[str, str]:
    return context["dag"].dag_id, context["run_id"]


def record(
    db: Connection,
    expected: ExpectedFile,
    outcome: str,
    version: Version | None = None,
    *,
    row_count: int | None = None,
    total: Decimal | None = None,
    lines_left_out: int | None = None,
    run: tuple[str, str] | None = None,
    detail: str | None = None,
) -> None:
    values = {
        "source": expected.source,
        "period": expected.period,
        "outcome": outcome,
        "file": version.files[0].path if version and len(version.files) == 1 else expected.path,
        "size": version and version.size,
        "sha256": version and version.sha256,
        "stamp": version and version.stamp,
        "version_id": version and version.id,
        "row_count": row_count,
        "total": total,
        "lines_left_out": lines_left_out,
        "dag_id": run and run[0],
        "run_id": run and run[1],
        "detail": detail and detail.replace("\0", "\\0"),  # It may quote the file, and text cannot hold NUL.
    }
    db.execute((SQL / "record.sql").read_bytes(), values)


def entries(db: Connection, expected: ExpectedFile) -> list[LedgerEntry]:
    """Newest first."""
    rows = db.execute((SQL / "entries.sql").read_bytes(), [expected.source, expected.period])
    return [LedgerEntry(*row) for row in rows]


def last(db: Connection, expected: ExpectedFile, outcomes: Collection[str] | None = None) -> LedgerEntry | None:
    return next((entry for entry in entries(db, expected) if outcomes is None or entry.outcome in outcomes), None)


def last_corrected(newest_first: Sequence[LedgerEntry]) -> datetime | None:
    """When a different file last took the place of a loaded one."""
    since_removal = takewhile(lambda entry: entry.outcome != "removed", newest_first)
    loads = [entry for entry in since_removal if entry.outcome == "loaded"]
    return next((later.recorded_at for later, earlier in pairwise(loads) if later.sha256 != earlier.sha256), None)


def open_periods(db: Connection, source: str, outcomes: Collection[str], limit: int | None = None) -> list[str]:
    """Those that were left with one of these outcomes."""
    values = {"source": source, "outcomes": list(outcomes), "limit": limit}
    return list(dict.fromkeys(period for (period,) in db.execute((SQL / "open.sql").read_bytes(), values)))


def latest_periods(db: Connection, source: str, count: int) -> list[str]:
    """Those that had an entry last."""
    query = "SELECT period FROM intake_ledger WHERE source = %s ORDER BY id DESC LIMIT %s"
    return list(dict.fromkeys(period for (period,) in db.execute(query, [source, 5 * count])))[:count]


def set_conflicts(db: Connection, conflicts: Mapping[str, str]) -> None:
    if dict(db.execute("SELECT source, detail FROM intake_conflicts").fetchall()) != conflicts:
        with db.transaction():
            db.execute("DELETE FROM intake_conflicts")
            db.cursor().executemany("INSERT INTO intake_conflicts VALUES (%s, %s)", conflicts.items())


def conflict_of(db: Connection, source: str) -> str | None:
    found = db.execute("SELECT detail FROM intake_conflicts WHERE source = %s", [source]).fetchone()
    return found[0] if found else None
