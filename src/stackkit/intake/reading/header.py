"""Finds the header, and with it each column's place."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from stackkit.intake.reading import numbers, words
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.layout import DATE_KINDS, NUMBER_KINDS, Column, Layout, header_key

SEARCHED_LINES = 100


class Line(NamedTuple):
    """The cells of one line, which may be a row or not."""

    number: int
    cells: list[str]
    ended: bool = True  # False if the file stops, without even a line end, in the last cell


class Rows(NamedTuple):
    """Lines that have as many cells as a row."""

    cells: dict[int, pa.Array]  # as written, for each of `Header.kept_places`
    lines: Sequence[int]  # where each starts
    ended: bool = True


@dataclass(frozen=True)
class Header:
    line: int
    cells: list[str]
    places: dict[str, int]  # the position of each of the layout's columns, by name

    @property
    def kept_places(self) -> list[int]:
        """The first cell is kept too, as that is where a total or a note says what it is."""
        return sorted({0, *self.places.values()})

    def rows_of(self, lines: Sequence[Line]) -> Rows:
        cells = {place: pa.array([line.cells[place] for line in lines], pa.string()) for place in self.kept_places}
        return Rows(cells, [line.number for line in lines], lines[-1].ended)


def as_header(line: Line, layout: Layout) -> Header:
    """With those of the layout's columns that the line names."""
    names = {header_key(column.header): column.name for column in layout.columns}
    found: dict[str, list[int]] = {}
    for place, cell in enumerate(line.cells):
        if name := names.get(header_key(cell)):
            found.setdefault(name, []).append(place)
    places = {}
    for column in (column for column in layout.columns if column.name in found):
        alike = found[column.name]
        exact = [place for place in alike if line.cells[place].strip().casefold() == column.header.casefold()]
        # "Amount" beside "Amount ($)" is settled; beside "AMOUNT" it is not.
        if len(exact or alike) > 1 and len(found) == len(layout.columns):
            raise RefusedFile(
                "The header has this column more than once. Remove or rename the others.",
                line=line.number,
                column=column.header,
            )
        places[column.name] = (exact or alike)[0]
    return Header(line.number, line.cells, places)


def no_header(candidates: Iterable[Header], layout: Layout) -> RefusedFile:
    best = max(candidates, key=lambda header: len(header.places), default=None)
    if best is None:
        return RefusedFile("The file has only empty lines. For a period without rows, send the header alone.")
    missing = [column.header for column in layout.columns if column.name not in best.places]
    if not best.places:
        problem = (
            f"No header with these columns is in the first {SEARCHED_LINES} lines. Add one, or declare the "
            "source's separator if that is not a comma, semicolon, tab or |."
        )
    else:
        unused = {header_key(cell): place for place, cell in enumerate(best.cells) if place not in best.places.values()}
        close = difflib.get_close_matches(header_key(missing[0]), unused, n=1)
        hint = f" The header's column {unused[close[0]] + 1} has a similar name." if close else ""
        problem = f"The header lacks this column.{hint} Add it, or correct its name in the file or in the source."
    return RefusedFile(problem, line=best.line, column=", ".join(missing), value=", ".join(best.cells))


def titles(above: list[Line], header: Header, layout: Layout) -> list[int]:
    """The numbers of the lines above the header. Sorting a sheet can move rows there, and those are no title."""
    set_apart = bool(above) and above[-1].number < header.line - 1
    for line in above:
        name_and_value = set_apart and len(line.cells) == 2
        if len(line.cells) == len(header.cells) > 1 and not name_and_value and could_be_row(line, header, layout):
            raise RefusedFile(
                f"This looks like a row, but the header is on line {header.line}. Move the header up.",
                line=line.number,
                value=", ".join(line.cells),
            )
    return [line.number for line in above]


def could_be_row(line: Line, header: Header, layout: Layout) -> bool:
    """Whether the line has something of the right kind for each required column."""
    return len(line.cells) > max(header.places.values()) and all(
        _could_be_value(line.cells[header.places[column.name]], column) for column in layout.columns if column.required
    )


def _could_be_value(cell: str, column: Column) -> bool:
    if column.kind in NUMBER_KINDS:
        return bool(numbers.readings(words.without_formula(cell)))
    return any(map(str.isdigit, cell)) if column.kind in DATE_KINDS else bool(cell.strip())
