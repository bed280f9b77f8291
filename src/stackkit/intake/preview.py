"""Prints a file's rows as a load would read them, or why it is refused. `stack read` runs this in the image."""

from __future__ import annotations

import argparse
import csv
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from datetime import UTC, date, datetime, time, timedelta
from importlib import import_module
from pathlib import Path
from typing import IO
from zoneinfo import ZoneInfo

from stackkit import settings
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.reader import Reader
from stackkit.intake.reading.values import Destination
from stackkit.intake.source import Source

ENDINGS = re.compile(r"(\.(csv|tsv|txt|xlsx|gz|zip))+$", re.IGNORECASE)


def declared_sources(dags: Path) -> dict[str, Source]:
    """Only files that seem to declare a source are imported, as importing a DAG is slow."""
    sys.path.append(str(dags))
    sources: dict[str, Source] = {}
    for file in sorted(dags.rglob("*.py")):
        if not file.is_file() or b"Source(" not in file.read_bytes():
            continue
        try:
            with redirect_stdout(sys.stderr):
                module = import_module(".".join(file.relative_to(dags).with_suffix("").parts))
        except Exception as error:  # One broken file must not hide the other sources.
            print(f"Skipped {file}, which cannot be imported: {error!r}", file=sys.stderr)
            continue
        sources |= {value.name: value for value in vars(module).values() if isinstance(value, Source)}
    return sources


def choose_source(sources: dict[str, Source], wanted: str | None, file_name: str) -> Source:
    if wanted in sources:
        return sources[wanted]
    fitting = [source for source in sources.values() if key_of(source, file_name)]
    if not wanted and len(choices := fitting or list(sources.values())) == 1:
        return choices[0]
    problem = f"No source is called {wanted!r}" if wanted else f"The name {file_name!r} fits {len(fitting)} sources"
    raise SystemExit(f"{problem}. Give --source; the DAGs declare: {', '.join(sorted(sources)) or 'none'}.")


def key_of(source: Source, file_name: str) -> date | datetime | None:
    """The day or hour that the name stands for. It may have been saved with another ending, such as .xlsx."""
    ending = found[0] if (found := ENDINGS.search(source.path)) else ""
    return source.location.key_of_name(file_name) or source.location.key_of_name(ENDINGS.sub("", file_name) + ending)


def period_of(source: Source, file_name: str, day: str | None, days: int) -> tuple[datetime, datetime]:
    """What `Source.bounds` gives in a run, without the seconds it takes to import Airflow."""
    hourly = source.location.hourly
    spelling, example = ("%Y-%m-%dT%H", "2010-12-01T08") if hourly else ("%Y-%m-%d", "2010-12-01")
    key = None
    with suppress(ValueError):
        key = datetime.strptime(day, spelling) if day else key_of(source, file_name)
    if key is None:
        problem = f"--day is {day!r}" if day else f"The name {file_name!r} gives no day, as {source.path} would"
        raise SystemExit(f"{problem}. Give one like --day {example}.")
    if hourly and isinstance(key, datetime):
        return key.replace(tzinfo=UTC), key.replace(tzinfo=UTC) + timedelta(hours=1)
    start = datetime.combine(key, time(), ZoneInfo(str(settings.get("STACK_TIMEZONE"))))
    return start, start + timedelta(days=days)


def rows_of(reader: Reader, left_out: list[int]) -> Iterator[tuple[str | None, ...]]:
    for batch in reader.batches(Destination(), left_out):
        columns = [values.to_pylist() for values in batch.values]
        for column, values in zip(reader.layout.columns, columns, strict=True):
            if column.kind == "decimal":  # 2.50 and 2.5 print alike, so that two outputs can be compared.
                values[:] = [v.rstrip("0").rstrip(".") if v and "." in v else v for v in values]
        yield from zip(*columns, strict=True)


def write_rows(reader: Reader, as_json: bool, out: IO[str]) -> str:
    """Return a summary."""
    count, names = 0, reader.layout.names
    left_out: list[int] = []
    if as_json:
        out.write('{"rows": [')
        for count, row in enumerate(rows_of(reader, left_out), start=1):
            out.write(("\n" if count == 1 else ",\n") + json.dumps(dict(zip(names, row, strict=True))))
        out.write(f'\n], "lines_left_out": {left_out}}}\n')
    else:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(names)
        for row in rows_of(reader, left_out):
            writer.writerow(row)
            count += 1
    lines = ", ".join(map(str, left_out[:20])) + ("..." if len(left_out) > 20 else "")
    return f"Read {count:,} {'row' if count == 1 else 'rows'}." + (f" Lines left out: {lines}." if lines else "")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m stackkit.intake.preview", description=__doc__)
    parser.add_argument("name", help="the name of the file, whose content is on standard input")
    parser.add_argument("--source")
    parser.add_argument("--day")
    parser.add_argument("--days", type=int, default=1)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--dags", type=Path, default=Path("/opt/airflow/dags"))
    args = parser.parse_args(arguments)
    name = Path(args.name).name
    source = choose_source(declared_sources(args.dags), args.source, name)
    start, end = period_of(source, name, args.day, args.days)
    # The rows wait in a file, so that a refusal on the last line prints none of them.
    with (
        tempfile.NamedTemporaryFile() as sent,
        tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as rows,
    ):
        shutil.copyfileobj(sys.stdin.buffer, sent)
        sent.flush()
        try:
            summary = write_rows(Reader(Path(sent.name), source.layout, start, end, name), args.json, rows)
        except RefusedFile as refusal:
            if args.json:
                print(json.dumps({"refused": vars(refusal)}))
            raise SystemExit(f"Refused: {refusal.with_value()}") from None
        rows.seek(0)
        sys.stdout.buffer.writelines(line.encode() for line in rows)
        sys.stdout.flush()
    print(summary, file=sys.stderr)


if __name__ == "__main__":
    main()
