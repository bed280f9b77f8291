"""Lists, saves or accepts a version of a period's file: `list|save|accept SOURCE PERIOD [VERSION]`."""

import os
import posixpath
import sys
import tarfile
from collections.abc import Iterator
from datetime import UTC
from typing import IO

from psycopg import Connection

from stackkit.intake import ledger, versions
from stackkit.intake.choosing import NoSuchVersion, accept, kept_version
from stackkit.intake.content import GZIP
from stackkit.intake.fetch import Unsteady
from stackkit.intake.location import ExpectedFile, key_of_period
from stackkit.intake.replacing import accepted_version
from stackkit.intake.stores.base import Denied, Unreachable
from stackops import errors
from stackops.airflow_compat.sessions import new_session
from stackops.pipelines.sources import WatchedSource, pass_on, watched_sources
from stackops.pipelines.view import View


def find(view: View, name: str, period: str) -> tuple[list[WatchedSource], ExpectedFile]:
    declared = watched_sources(view)
    if not (sources := [each for each in declared if each.location.name == name]):
        names = ", ".join(sorted({each.location.name for each in declared})) or "none"
        raise errors.Problem(f"No source is called {name!r}. The DAGs wait for: {names}.")
    location = sources[0].location
    try:
        if ("T" in period) == location.hourly:
            return sources, location.expected_at(key_of_period(period))
    except ValueError:
        pass
    example = "an hour in UTC, such as 2026-03-01T05" if location.hourly else "a day, such as 2026-03-01"
    raise errors.Problem(f"{period!r} is no period of {name}. Give {example}.")


def listing(db: Connection, expected: ExpectedFile) -> Iterator[str]:
    found, accepted, entries = versions.of(db, expected), accepted_version(db, expected), ledger.entries(db, expected)
    if not found:
        raise errors.Problem(f"No version of {expected.path} has been fetched.")
    yield f"{'version':>8}  {'came (UTC)':16}  {'bytes':>13}  {'rows':>10}  {'copy':7}  state"
    for version in found:
        own = [entry for entry in entries if entry.version_id == version.id and entry.outcome != "unchanged"]
        rows = next((f"{entry.row_count:,}" for entry in own if entry.row_count is not None), "")
        state = own[0].outcome if own else "not loaded"
        state = "in the table" if version == accepted else "replaced" if state == "loaded" else state
        copy = "expired" if not version.kept else "rows" if version.as_rows else "kept"
        came = f"{version.received_at.astimezone(UTC):%Y-%m-%d %H:%M}"
        yield f"{version.id:>8}  {came}  {version.size:>13,}  {rows:>10}  {copy:7}  {state}"


def save(db: Connection, expected: ExpectedFile, number: int | None, output: IO[bytes]) -> None:
    version = kept_version(db, expected, number)
    with versions.copies(db, version) as copies, tarfile.open(fileobj=output, mode="w|") as bundle:
        for file, copy in zip(version.files, copies, strict=False):
            name = posixpath.basename(file.path)
            with copy.open("rb") as content:
                if content.read(2) != GZIP:  # Release 0.1 kept its copies unpacked.
                    name = name.removesuffix(".gz")
            bundle.add(copy, f"{expected.source}_{expected.period}.rows.csv" if version.as_rows else name)


def choose(view: View, db: Connection, sources: list[WatchedSource], expected: ExpectedFile, number: int | None) -> str:
    version = accept(db, expected, number)
    lines = [f"Version {version.id} of {version.name} is accepted, until a file with another content comes."]
    for source in sources:
        pass_on(view, db, source, retry=True)
        then = "once you switch it on" if view.entry(source.dag_id).paused else "now, and linked DAGs follow"
        lines.append(f"{source.dag_id} {expected.period} runs again {then}.")
    return "\n".join(lines)


def main() -> None:
    action, name, period, *rest = sys.argv[1:]
    number = int(rest[0]) if rest else None
    with os.fdopen(os.dup(1), "wb") as output, new_session() as session:
        os.dup2(2, 1)  # Airflow logs to standard output.
        view = View(session)
        sources, expected = find(view, name, period)
        try:
            with ledger.connect(sources[0].location.warehouse_conn_id) as db:
                if action == "save":
                    save(db, expected, number, output)
                elif action == "accept":
                    output.write(f"{choose(view, db, sources, expected, number)}\n".encode())
                else:
                    output.writelines(f"{line}\n".encode() for line in listing(db, expected))
        except (NoSuchVersion, Unsteady, Unreachable, Denied) as error:
            raise errors.Problem(str(error)) from None


if __name__ == "__main__":
    errors.run(main)
