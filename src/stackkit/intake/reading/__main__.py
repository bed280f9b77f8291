"""Prints a file's rows as a load would read them, or why it is refused. `scripts/stack read` runs this."""

from __future__ import annotations

import argparse
import csv
import os
import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO
from zoneinfo import ZoneInfo

from stackkit.intake.naming import has_hour
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.reader import Reader
from stackkit.intake.source import Source


def find_source(name: str, dags: Path) -> Source:
    """Only files that seem to declare a source are imported, as importing a DAG is slow."""
    sys.path.append(str(dags))
    known = set()
    for file in sorted(dags.rglob("*.py")):
        if not file.is_file() or b"Source(" not in file.read_bytes():
            continue
        try:
            module = import_module(".".join(file.relative_to(dags).with_suffix("").parts))
        except Exception as error:  # One broken file must not hide the other sources.
            print(f"Skipped {file}, which cannot be imported: {error!r}", file=sys.stderr)
            continue
        for source in vars(module).values():
            if isinstance(source, Source):
                if source.name == name:
                    return source
                known.add(source.name)
    choices = ", ".join(sorted(known)) or "none"
    raise SystemExit(f"No source is called {name!r}. Name one with --source; {dags} declares: {choices}.")


def period_of(source: Source, file_name: str, day: str | None, days: int) -> tuple[datetime, datetime]:
    """What `Source.bounds` gives in a run, without the seconds it takes to import Airflow."""
    hourly = has_hour(source.path)
    pattern = PurePosixPath(source.path).name
    spelling, example = ("%Y-%m-%dT%H", "2010-12-01T08") if hourly else ("%Y-%m-%d", "2010-12-01")
    try:
        start = datetime.strptime(day, spelling) if day else datetime.strptime(file_name.removesuffix(".gz"), pattern)
    except ValueError:
        start = None
    # Part of the date may be in the folder's name, which a local file does not have.
    if start is None or not (day or all(code in pattern for code in ("%Y", "%m", "%d"))):
        problem = f"--day is {day!r}" if day else f"The name {file_name!r} gives no day, as {source.path} would"
        raise SystemExit(f"{problem}. Give one like --day {example}.")
    if hourly:
        return start.replace(tzinfo=UTC), start.replace(tzinfo=UTC) + timedelta(hours=1)
    start = start.replace(tzinfo=ZoneInfo(os.environ.get("STACK_TIMEZONE") or "UTC"))
    return start, start + timedelta(days=days)


def write_rows(reader: Reader, out: IO[str]) -> int:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(reader.layout.names)
    count = 0
    for batch in reader.batches():
        columns = [values.to_pylist() for values in batch.values]
        for column, values in zip(reader.layout.columns, columns, strict=True):
            if column.kind == "decimal":  # 2.50 and 2.5 print alike, so that two outputs can be compared.
                values[:] = [v.rstrip("0").rstrip(".") if v and "." in v else v for v in values]
        writer.writerows(zip(*columns, strict=True))
        count += len(batch.lines)
    return count


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stackkit.intake.reading", description=__doc__)
    parser.add_argument("name", help="the name of the file, whose content is on standard input")
    parser.add_argument("--source", default="sales")
    parser.add_argument("--day")
    parser.add_argument("--days", type=int, default=1)
    parser.add_argument("--dags", type=Path, default=Path("/opt/airflow/dags"))
    args = parser.parse_args()
    name = Path(args.name).name
    source = find_source(args.source, args.dags)
    start, end = period_of(source, name, args.day, args.days)
    # The rows wait in a file, so that a refusal on the last line prints none of them.
    with (
        tempfile.NamedTemporaryFile() as sent,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as rows,
    ):
        shutil.copyfileobj(sys.stdin.buffer, sent)
        sent.flush()
        try:
            count = write_rows(Reader(sent.name, source.layout, start, end, name), rows)
        except RefusedFile as refusal:
            raise SystemExit(f"Refused: {refusal}") from None
        rows.seek(0)
        sys.stdout.buffer.writelines(line.encode() for line in rows)
        sys.stdout.flush()
    print(f"Read {count:,} {'row' if count == 1 else 'rows'}.", file=sys.stderr)


if __name__ == "__main__":
    main()
