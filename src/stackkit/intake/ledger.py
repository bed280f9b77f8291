"""The record, in the warehouse, of what happened to each file."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from airflow.providers.postgres.hooks.postgres import PostgresHook
from psycopg import Connection

from stackkit.intake.naming import Slot

if TYPE_CHECKING:
    from stackkit.intake.delivery import Delivery

SQL = Path(__file__).parent / "sql"
ACCEPTED = ["loaded", "removed"]
BY_RUNS = [*ACCEPTED, "refused", "missing"]  # The other outcomes are the watcher's.


class Entry(NamedTuple):
    id: int
    outcome: str
    version: str | None
    sha256: str | None
    row_count: int | None
    total: Decimal | None
    detail: str | None


@contextmanager
def connect(conn_id: str) -> Iterator[Connection]:
    with closing(cast(Connection, PostgresHook(conn_id).get_conn())) as db:
        db.autocommit = True
        # If this worker's machine vanishes, Postgres frees its locks in a minute instead of two hours.
        db.execute("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3")
        yield db


def lock(db: Connection, slot: Slot) -> None:
    """Have the period to ourselves until the transaction ends."""
    db.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [_lock_name(slot)])


def try_lock(db: Connection, slot: Slot) -> bool:
    query = "SELECT pg_try_advisory_xact_lock(hashtextextended(%s, 0))"
    return db.execute(query, [_lock_name(slot)]).fetchall() == [(True,)]


def _lock_name(slot: Slot) -> str:
    return f"intake {slot.source} {slot.period}"


def run_of(context: Any) -> tuple[str, str]:
    return context["dag"].dag_id, context["run_id"]


def record(
    db: Connection,
    slot: Slot,
    outcome: str,
    delivery: Delivery | None = None,
    *,
    sha256: str | None = None,
    row_count: int | None = None,
    total: Decimal | None = None,
    run: tuple[str, str] | None = None,
    detail: str | None = None,
) -> int:
    values = {
        "source": slot.source,
        "period": slot.period,
        "outcome": outcome,
        "file": delivery.path if delivery else slot.path,
        "size": delivery and delivery.files[0].size,
        "version": delivery and delivery.version,
        "sha256": sha256,
        "row_count": row_count,
        "total": total,
        "dag_id": run and run[0],
        "run_id": run and run[1],
        "detail": detail and detail.replace("\0", "\\0"),  # It may quote the file, and text cannot hold NUL.
    }
    return int(db.execute((SQL / "record.sql").read_bytes(), values).fetchall()[0][0])


def latest(db: Connection, source: str, periods: list[str], outcomes: list[str] | None = None) -> dict[str, Entry]:
    values = {"source": source, "periods": periods, "outcomes": outcomes}
    return {period: Entry(*rest) for period, *rest in db.execute((SQL / "latest.sql").read_bytes(), values)}


def last(db: Connection, slot: Slot, outcomes: list[str] | None = None) -> Entry | None:
    return latest(db, slot.source, [slot.period], outcomes).get(slot.period)


def keep_copy(db: Connection, slot: Slot, content: Iterable[bytes]) -> None:
    import pyarrow

    codec = pyarrow.Codec("zstd", compression_level=1)
    db.execute("DELETE FROM intake_copies WHERE source = %s AND period = %s", [slot.source, slot.period])
    with db.cursor().copy("COPY intake_copies FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "text", "int4", "int4", "bytea"])
        for position, block in enumerate(content):
            copy.write_row((slot.source, slot.period, position, len(block), codec.compress(block, asbytes=True)))


def kept_copy(db: Connection, slot: Slot) -> Generator[bytes, None, None]:
    """The accepted file's unpacked bytes. Call it inside a transaction."""
    import pyarrow

    with db.cursor("kept_copy", binary=True) as blocks:
        blocks.itersize = 8
        query = "SELECT size, zstd FROM intake_copies WHERE source = %s AND period = %s ORDER BY position"
        for size, packed in blocks.execute(query, [slot.source, slot.period]):
            yield pyarrow.decompress(packed, size, "zstd", asbytes=True)


def kept_size(db: Connection, slot: Slot) -> int | None:
    query = "SELECT sum(size) FROM intake_copies WHERE source = %s AND period = %s"
    size: int | None = db.execute(query, [slot.source, slot.period]).fetchall()[0][0]
    return size
