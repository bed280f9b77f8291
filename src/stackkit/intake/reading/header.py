"""Finds the header, and with it the separator and each column's place."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.layout import DATE_KINDS, NUMBER_KINDS, Layout, header_key
from stackkit.intake.reading.text import Block

SEPARATORS = ",;\t"
SEARCHED_LINES = 100


@dataclass(frozen=True)
class Header:
    line: int
    last_line: int
    separator: str
    spaced: bool  # a space follows each separator, and is no part of the value
    cells: list[str]
    places: dict[str, int]  # the position of each of the layout's columns, by name


def split_header(blocks: Iterator[Block], layout: Layout) -> tuple[Header, Iterator[Block]]:
    """The header, and the blocks below it."""
    top: list[bytes] = []
    for block in blocks:
        top += block.data.splitlines(keepends=True)
        if len(top) >= SEARCHED_LINES:
            break
    header = _find([line.decode() for line in top[:SEARCHED_LINES]], layout)
    below = b"".join(top[header.last_line :])
    return header, chain([Block(header.last_line + 1, below)] if below else [], blocks)


def _find(lines: list[str], layout: Layout) -> Header:
    best = None
    for header in _candidates(lines, layout):
        if len(header.places) == len(layout.columns):
            _check_repeats(header, layout)
            _check_above(header, lines, layout)
            return header
        if best is None or len(header.places) > len(best.places):
            best = header
    if best is None:
        raise RefusedFile("The file has only empty lines. For a period without rows, send the header alone.")
    missing = ", ".join(column.header for column in layout.columns if column.name not in best.places)
    problem = (
        "The header lacks this column. Add it, or correct its name."
        if best.places
        else f"No header with these columns is in the first {SEARCHED_LINES} lines. "
        "Add one, separated by commas, semicolons or tabs."
    )
    raise RefusedFile(problem, line=best.line, column=missing, value=lines[best.line - 1].strip())


def _candidates(lines: list[str], layout: Layout) -> Iterator[Header]:
    """Each line, read as a header with each separator."""
    names = {header_key(column.header): column.name for column in layout.columns}
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        for separator in SEPARATORS:
            spaced = 0 < line.count(separator + " ") >= line.rstrip().rstrip(separator).count(separator)
            reader = csv.reader(islice(lines, index, None), delimiter=separator, skipinitialspace=spaced)
            try:
                cells = next(reader)
            except csv.Error:
                continue
            keys = map(header_key, cells)
            places = {names[key]: place for place, key in enumerate(keys) if key in names}
            yield Header(index + 1, index + reader.line_num, separator, spaced, cells, places)


def _check_repeats(header: Header, layout: Layout) -> None:
    keys = [header_key(cell) for cell in header.cells]
    for column in layout.columns:
        if keys.count(header_key(column.header)) > 1:
            raise RefusedFile(
                "The header has this column more than once. Remove or rename the others.",
                line=header.line,
                column=column.header,
            )


def _check_above(header: Header, lines: list[str], layout: Layout) -> None:
    """Sorting a sheet can move its header down. The rows then above it are no title to skip."""
    required = [column for column in layout.columns if column.required]
    with_digits = [header.places[c.name] for c in required if c.kind in NUMBER_KINDS + DATE_KINDS]
    for number, line in enumerate(lines[: header.line - 1], start=1):
        cells = next(csv.reader([line], delimiter=header.separator, skipinitialspace=header.spaced))
        if (
            len(cells) == len(header.cells) > 1
            and any(cells)
            and all(cells[header.places[column.name]].strip() for column in required)
            and all(any(map(str.isdigit, cells[place])) for place in with_digits)
        ):
            raise RefusedFile(
                f"This looks like a row, but the header is on line {header.line}. Move the header up.",
                line=number,
                value=line.strip(),
            )
