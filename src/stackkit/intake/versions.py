"""Each content that a period's file has had, and its copy in the warehouse. Loads read these copies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from psycopg import Connection
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from stackkit import settings
from stackkit.intake.location import ExpectedFile
from stackkit.intake.stores.base import BLOCK, RemoteFile

SQL = Path(__file__).parent / "sql"


@dataclass(frozen=True)
class Download:
    stamp: str
    files: Sequence[RemoteFile]
    copies: Sequence[Path]  # None of them if it was too large to fetch.
    sha256: str | None
    problem: str | None = None
    mismatch: bool = False
    vouched: bool = False


@dataclass(frozen=True)
class Version:
    """A row of intake_versions, whose migration explains the fields."""

    id: int
    sha256: str | None
    stamp: str
    files: Sequence[RemoteFile]
    problem: str | None
    mismatch: bool
    vouched: bool
    as_rows: bool
    received_at: datetime
    read_at: datetime
    chosen_at: datetime | None
    kept: bool

    @property
    def name(self) -> str:
        return self.files[0].path + (f" and {len(self.files) - 1} more" if len(self.files) > 1 else "")

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


def of(db: Connection, expected: ExpectedFile) -> list[Version]:
    """In the order in which they came."""
    cursor = db.cursor(row_factory=dict_row)
    rows = cursor.execute((SQL / "versions.sql").read_bytes(), [expected.source, expected.period])
    return [Version(files=[RemoteFile(**file) for file in row.pop("files")], **row) for row in rows]


def current(versions: Sequence[Version]) -> Version | None:
    """The one that a run should load: the last to come, unless a person has since chosen another."""
    chosen = max((each for each in versions if each.chosen_at), key=lambda each: each.chosen_at or 0, default=None)
    if chosen and chosen.chosen_at and chosen.chosen_at > versions[-1].received_at:
        return chosen
    return versions[-1] if versions else None


def keep(db: Connection, expected: ExpectedFile, download: Download, renew: bool) -> None:
    """Add a version, unless the last one has the same content. With `renew`, that one gets its expired copy back."""
    last = next(reversed(of(db, expected)), None)
    values = vars(download) | {
        "source": expected.source,
        "period": expected.period,
        "files": Jsonb([asdict(file) for file in download.files]),
        "id": last and last.id,
    }
    if last and last.sha256 == download.sha256:
        db.execute(
            "UPDATE intake_versions SET stamp = %(stamp)s, files = %(files)s, problem = %(problem)s,"
            " mismatch = %(mismatch)s, vouched = vouched OR %(vouched)s, read_at = clock_timestamp() WHERE id = %(id)s",
            values,
        )
        if not renew or (last.kept and not last.as_rows):
            return
        version_id = last.id
    else:
        version_id = db.execute(
            "INSERT INTO intake_versions (source, period, sha256, stamp, files, problem, mismatch, vouched) VALUES"
            " (%(source)s, %(period)s, %(sha256)s, %(stamp)s, %(files)s, %(problem)s, %(mismatch)s, %(vouched)s)"
            " RETURNING id",
            values,
        ).fetchall()[0][0]
    write_copy(db, expected, version_id, download.copies)


def write_copy(
    db: Connection, expected: ExpectedFile, version_id: int, files: Iterable[Path], as_rows: bool = False
) -> None:
    import pyarrow

    codec = pyarrow.Codec("zstd", compression_level=1)
    db.execute("UPDATE intake_versions SET kept_since = now(), as_rows = %s WHERE id = %s", [as_rows, version_id])
    db.execute("DELETE FROM intake_copies WHERE version_id = %s", [version_id])
    columns = "source, period, version_id, part, position, size, zstd"
    with db.cursor().copy(f"COPY intake_copies ({columns}) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "text", "int8", "int4", "int4", "int4", "bytea"])
        for part, path in enumerate(files):
            with path.open("rb") as file:
                # An empty file gets a block too, or it would look expired.
                blocks = iter(partial(file.read, BLOCK), b"") if path.stat().st_size else [b""]
                for position, block in enumerate(blocks):
                    packed = codec.compress(block, asbytes=True)
                    copy.write_row((expected.source, expected.period, version_id, part, position, len(block), packed))


@contextmanager
def copies(db: Connection, version: Version) -> Iterator[list[Path]]:
    """The version's files in a temporary folder, in the order of `version.files`."""
    import pyarrow

    query = "SELECT part, size, zstd FROM intake_copies WHERE version_id = %s ORDER BY part, position"
    with TemporaryDirectory(prefix="intake-") as folder:
        paths: dict[int, Path] = {}
        with db.transaction(), db.cursor("kept_copy", binary=True) as blocks:
            blocks.itersize = 8
            for part, size, packed in blocks.execute(query, [version.id]):
                with paths.setdefault(part, Path(folder, str(part))).open("ab") as file:
                    file.write(pyarrow.decompress(packed, size, "zstd"))
        if not paths:
            raise LookupError(f"The copy of {version.name} has expired (INTAKE_COPY_RETENTION_DAYS).")
        yield list(paths.values())


def restart_retention(db: Connection, version: Version) -> None:
    db.execute("UPDATE intake_versions SET kept_since = now() WHERE id = %s AND kept_since IS NOT NULL", [version.id])


def choose(db: Connection, version: Version) -> None:
    db.execute("UPDATE intake_versions SET chosen_at = clock_timestamp() WHERE id = %s", [version.id])
    restart_retention(db, version)


def expire_copies(db: Connection) -> None:
    if days := settings.get("INTAKE_COPY_RETENTION_DAYS"):
        db.execute((SQL / "expire.sql").read_bytes(), [days])
