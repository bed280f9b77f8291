"""One file, read as checked batches of rows."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from stackkit.intake.reading import numbers, text, words
from stackkit.intake.reading.dates import Dates
from stackkit.intake.reading.errors import BadValue, RefusedFile
from stackkit.intake.reading.header import Header, split_header
from stackkit.intake.reading.layout import NUMBER_KINDS, Column, Layout
from stackkit.intake.reading.rows import Rows, split_rows

# More than a day has seconds.
REMEMBERED_VALUES = 100_000


class Batch(NamedTuple):
    values: list[pa.Array]  # in the layout's order, as text that Postgres and pyarrow read one way only
    lines: Sequence[int]


class Rule(NamedTuple):
    convert: Callable[[str], str | None]
    unchanged: str | None  # a pattern of values that `convert` would return as they are


class Reader:
    def __init__(self, path: str | Path, layout: Layout, start: datetime, end: datetime, name: str | None) -> None:
        self.path = Path(path)
        self.layout = layout
        self.name = name or self.path.name
        self.dates = Dates(start, end, layout.day_first)
        self.decimal_places: dict[str, int] = {}  # by column name, where the destination holds fewer

    def typed_batches(self) -> Iterator[pa.RecordBatch]:
        types = {
            "integer": pa.int64(),
            "decimal": pa.decimal128(numbers.WHOLE_DIGITS + numbers.DECIMAL_PLACES, numbers.DECIMAL_PLACES),
            "timestamp": pa.timestamp("us", getattr(self.dates.zone, "key", None) or "UTC"),
            "date": pa.date32(),
        }
        schema = pa.schema((c.name, types.get(c.kind, pa.string())) for c in self.layout.columns)
        empty = True
        for batch in self.batches():
            empty = False
            yield pa.RecordBatch.from_arrays(batch.values, self.layout.names).cast(schema)
        if empty:
            yield pa.RecordBatch.from_pylist([], schema)

    def batches(self) -> Iterator[Batch]:
        try:
            header, parts = self._open()
            rules = {column.name: self._rule(column, header) for column in self.layout.columns}
            # The period column goes first, as it settles the order of day and month for the others.
            columns = sorted(self.layout.columns, key=lambda column: column.name != self.layout.period_column)
            earlier = None
            for rows in parts:
                if rows.open_ended:
                    self._check_last_value(header, earlier, rows)
                values = {column.name: _convert(rows, column, rules[column.name]) for column in columns}
                yield Batch([values[name] for name in self.layout.names], rows.lines)
                earlier = rows
        except RefusedFile as refusal:
            refusal.file = self.name
            raise

    def _open(self) -> tuple[Header, Iterator[Rows]]:
        csv.field_size_limit(max(csv.field_size_limit(), text.limit("INTAKE_MAX_LINE_BYTES")))
        header, below = split_header(text.blocks(self.path, self._encoding), self.layout)
        return header, split_rows(below, header)

    @cached_property
    def _encoding(self) -> str:
        return text.encoding_of(self.path, self.layout.encoding)

    @cached_property
    def _decimal_mark(self) -> str | None:
        """That of the first number with only one reading, which is nearly always in the first rows."""
        if self.layout.decimal_mark:
            return self.layout.decimal_mark
        names = [column.name for column in self.layout.columns if column.kind in NUMBER_KINDS]
        for rows in self._open()[1]:
            for name in names:
                values = rows.cells[name].unique()
                for value in values.filter(pc.match_substring_regex(values, "[.,]")).to_pylist():
                    if len(found := numbers.readings(value)) == 1:
                        return next(iter(found))
        return None

    def _rule(self, column: Column, header: Header) -> Rule:
        in_period = column.name == self.layout.period_column
        read: Callable[[str], str]
        unchanged = None
        match column.kind:
            case "text":
                read, unchanged = words.text, r" *[!-~][ -~]*"
            case "identifier":
                read, unchanged = words.identifier, r"[0-9A-Za-z_]+|[0-9A-Za-z_]{3}[-0-9A-Za-z_]+"
            case "integer":
                read, unchanged = partial(numbers.integer, mark=self._decimal_mark), r"0|-?[1-9]\d{0,17}"
            case "decimal":
                read, unchanged = self._decimal_rule(column, header)
            case "timestamp":
                read = partial(self.dates.timestamp, in_period=in_period)
            case "date":
                read = partial(self.dates.date, in_period=in_period)

        @lru_cache(maxsize=REMEMBERED_VALUES)
        def remembered(value: str) -> str | None:
            return convert(value)

        def convert(value: str) -> str | None:
            if value.strip():
                try:
                    return read(value)
                except OverflowError:
                    raise BadValue("This is out of range. Correct it.") from None
            if column.required:
                raise BadValue("The value is missing. Fill it in, or remove the row if it is a total or a note.")
            return value if value and column.kind == "text" else None

        # Only dates repeat enough, and cost enough, to be worth the memory.
        return Rule(convert if unchanged else remembered, unchanged)

    def _decimal_rule(self, column: Column, header: Header) -> tuple[Callable[[str], str], str]:
        mark = self._decimal_mark
        places = min(self.decimal_places.get(column.name, numbers.DECIMAL_PLACES), numbers.DECIMAL_PLACES)
        part = rf"(?:\.\d{{1,{places}}})?" if mark == "." and places else ""

        def read(value: str) -> str:
            # Commas between values go with decimal points, so there 1.234 needs nothing else to settle it.
            usual = "." if header.separator == "," and "," not in value else None
            return numbers.decimal(value, mark or usual, places)

        return read, rf"-?(?:0|[1-9]\d{{0,{numbers.WHOLE_DIGITS - 1}}}){part}"

    def _check_last_value(self, header: Header, earlier: Rows | None, rows: Rows) -> None:
        """A file cut inside its very last value still has whole rows. `United Kin` gives it away."""
        for column in self.layout.columns:
            if header.places[column.name] != len(header.cells) - 1:
                continue
            cells = rows.cells[column.name]
            last = cells[-1].as_py()
            if last and column.kind in NUMBER_KINDS:  # 2.5 below 2.55 is nothing unusual.
                continue
            above = pa.concat_arrays([earlier.cells[column.name], cells[:-1]]) if earlier else cells[:-1]
            alike = above.filter(pc.starts_with(above, last)).unique().to_pylist()
            if alike and last.strip() not in map(str.strip, alike):
                raise RefusedFile(
                    f"The file ends without a line end in what looks like the start of {alike[0][:80]!r}. "
                    "If it is cut off, send it again; if it is whole, end it with a line end.",
                    line=rows.lines[-1],
                    column=column.header,
                    value=last,
                )


def _convert(rows: Rows, column: Column, rule: Rule) -> pa.Array:
    """Python only sees each distinct value that is not already in its plain form."""
    encoded = rows.cells[column.name].dictionary_encode()
    distinct = encoded.dictionary
    if rule.unchanged:
        odd = pc.invert(pc.match_substring_regex(distinct, rf"\A(?:{rule.unchanged})\z"))
    else:
        odd = pc.is_valid(distinct)
    converted = []
    for value in distinct.filter(odd).to_pylist():
        try:
            converted.append(rule.convert(value))
        except BadValue as problem:
            line = rows.lines[rows.cells[column.name].index(value).as_py()]
            raise RefusedFile(str(problem), line=line, column=column.header, value=value) from None
    if not converted:
        return rows.cells[column.name]
    return pc.replace_with_mask(distinct, odd, pa.array(converted, pa.string())).take(encoded.indices)
