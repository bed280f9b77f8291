"""Turns the cells of rows into text that Postgres and pyarrow read one way only."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

import pyarrow as pa
import pyarrow.compute as pc

from stackkit.intake.reading import words
from stackkit.intake.reading.dates import Dates
from stackkit.intake.reading.errors import BadValue, RefusedFile
from stackkit.intake.reading.header import Header, Line, Rows
from stackkit.intake.reading.layout import DATE_KINDS, NUMBER_KINDS, Column, Layout
from stackkit.intake.reading.numbers import DECIMAL_PLACES, Numbers

# More than a day has seconds.
REMEMBERED_DATES = 100_000
EPOCH, MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
# Patterns of values that need no change. None of them is a usual spelling of "no value".
PLAIN = {
    "text": r" *[!-<>-~][ -~]*",
    "identifier": r"\w*\d\w*|[1-9A-Za-z]\w{3}[-\w]*\d[-\w]*",
    "integer": r"0|-?[1-9]\d{0,17}",
}


class Table(Protocol):
    """A CSV file or a workbook's sheet."""

    header: Header
    titles: list[int]  # the lines above the header
    separator: str

    def parts(self) -> Iterator[Rows | Line]:
        """What is below the header, from its start each time."""


class Batch(NamedTuple):
    values: list[pa.Array]  # in the layout's order
    lines: Sequence[int]


@dataclass(frozen=True)
class Destination:
    """What the values must fit, by column name."""

    decimal_places: Mapping[str, int] = field(default_factory=dict)
    instants: frozenset[str] = frozenset()  # the timestamps of which more than the wall-clock time is kept
    microseconds: bool = False  # timestamps are wanted as a count since 1970


class Values:
    def __init__(self, table: Table, layout: Layout, start: datetime, end: datetime, destination: Destination) -> None:
        self.table = table
        self.layout = layout
        self.destination = destination
        self.numbers = Numbers(layout.decimal_mark, table.separator, partial(self._every_value, NUMBER_KINDS))
        self.dates = Dates(layout, start, end, partial(self._every_value, DATE_KINDS))
        self.readers: dict[str, Callable[[str], str | None]] = {}
        for column in layout.columns:
            read = partial(self._read, column)
            # Only dates repeat enough, and cost enough, to be worth the memory.
            self.readers[column.name] = lru_cache(REMEMBERED_DATES)(read) if column.kind in DATE_KINDS else read

    def batch(self, rows: Rows) -> Batch:
        # The period column goes first, as it settles the order of day and month for the others.
        columns = sorted(self.layout.columns, key=lambda column: column.name != self.layout.period_column)
        values = {column.name: self._convert(rows, column) for column in columns}
        return Batch([values[name] for name in self.layout.names], rows.lines)

    def _convert(self, rows: Rows, column: Column) -> pa.Array:
        """Python only sees each distinct value that is not already in its plain form."""
        cells = rows.cells[self.table.header.places[column.name]]
        encoded = cells.dictionary_encode()
        distinct = encoded.dictionary
        odd = pc.is_valid(distinct)
        if plain := self._plain(column):
            odd = pc.invert(pc.match_substring_regex(distinct, rf"\A(?:{plain})\z"))
        if self.layout.nulls:
            odd = pc.or_(odd, pc.is_in(pc.utf8_trim_whitespace(distinct), pa.array(self.layout.nulls)))
        converted, read = [], self.readers[column.name]
        for value in distinct.filter(odd).to_pylist():
            try:
                converted.append(read(value))
            except (BadValue, OverflowError) as error:
                problem = str(error) if isinstance(error, BadValue) else "This is out of range. Correct it."
                line = rows.lines[cells.index(value).as_py()]
                raise RefusedFile(problem, line=line, column=column.header, value=value) from None
            if self._plain(column) != plain:  # That value showed the decimal mark, which makes more of them plain.
                return self._convert(rows, column)
        if not converted:
            return cells
        return pc.replace_with_mask(distinct, odd, pa.array(converted, pa.string())).take(encoded.indices)

    def _plain(self, column: Column) -> str | None:
        if column.kind == "decimal":
            return self.numbers.plain_decimal(column, self._places(column))
        return PLAIN.get(column.kind)

    def _places(self, column: Column) -> int:
        return min(self.destination.decimal_places.get(column.name, DECIMAL_PLACES), DECIMAL_PLACES)

    def _read(self, column: Column, value: str) -> str | None:
        value = words.without_formula(value)
        if not value.strip():
            if column.required:
                raise BadValue(
                    "The value is missing. Fill it in, or send the file again if it is cut off. "
                    "If this is a total or a note, declare the source's footer."
                )
            return value if value and column.kind == "text" else None
        if self._is_null(value.strip(), column):
            if column.required:
                raise BadValue(
                    "This stands for no value, but the column is required. Fill it in, "
                    "or declare the source's nulls if it is a real value."
                )
            return None
        match column.kind:
            case "text":
                return words.text(value)
            case "identifier":
                return words.identifier(value)
            case "integer":
                return self.numbers.integer(value, column)
            case "decimal":
                return self.numbers.decimal(value, column, self._places(column))
            case "date":
                return self.dates.date(value, column).isoformat()
            case "timestamp":
                moment = self.dates.timestamp(value, column, column.name in self.destination.instants)
                # Wall-clock time with its offset is right for both `timestamp` and `timestamptz`.
                return str((moment - EPOCH) // MICROSECOND) if self.destination.microseconds else moment.isoformat(" ")

    def _is_null(self, value: str, column: Column) -> bool:
        nulls = self.layout.nulls
        return value.lower() in words.USUAL_NULLS[column.kind] if nulls is None else value in nulls

    def _every_value(self, kinds: Sequence[str]) -> Iterator[tuple[Column, str]]:
        """Another pass over the file, for when a value alone does not say what it means."""
        columns = [column for column in self.layout.columns if column.kind in kinds]
        for rows in (part for part in self.table.parts() if isinstance(part, Rows)):
            for column in columns:
                values = map(
                    words.without_formula, rows.cells[self.table.header.places[column.name]].unique().to_pylist()
                )
                yield from ((column, value) for value in values if not self._is_null(value.strip(), column))
