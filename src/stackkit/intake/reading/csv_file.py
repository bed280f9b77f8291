"""A CSV file as a table: its header, separator and way of quoting, and the lines below."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from stackkit import settings
from stackkit.intake.reading import text
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.header import SEARCHED_LINES, Header, Line, Rows, as_header, no_header, titles
from stackkit.intake.reading.layout import Layout
from stackkit.intake.reading.splitting import Dialect, Splitter
from stackkit.intake.reading.text import Block

SEPARATORS = ",;\t|"


class CsvFile:
    def __init__(self, path: Path, layout: Layout) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), settings.get("INTAKE_MAX_LINE_BYTES")))
        self.path = path
        self.encoding = text.encoding_of(path, layout.encoding)
        top = [line.decode() for line in _top(self._blocks())[:SEARCHED_LINES]]
        self.header, dialect, self.header_end = _find_header(top, layout)
        self.separator = dialect.separator
        self.titles = titles(_each_alone(top[: self.header.line - 1], dialect), self.header, layout)
        self.splitter = Splitter(
            layout, self.header, dialect, self._width(dialect.reader(iter(top[self.header_end :])))
        )
        if not layout.quoting and any(b'\\"' in block.data for block in self._blocks() if b"\\" in block.data):
            escaped = replace(self.splitter, dialect=replace(dialect, quoting="backslash"))
            self.splitter = min(self.splitter, escaped, key=self._misfits)

    def parts(self) -> Iterator[Rows | Line]:
        return self.splitter.split(self._below_header())

    def _blocks(self) -> Iterator[Block]:
        return text.blocks(self.path, self.encoding)

    def _below_header(self) -> Iterator[Block]:
        blocks = self._blocks()
        below = b"".join(_top(blocks)[self.header_end :])
        return chain([Block(self.header_end + 1, below)] if below else [], blocks)

    def _width(self, first_lines: Iterator[list[str]]) -> int:
        """Some exports end each row with a separator but not the header, or the other way round."""
        header = self.header.cells
        named = max(place for place, cell in enumerate(header) if cell.strip()) + 1
        widths = Counter({len(header): 0})  # It wins a tie.
        with suppress(csv.Error):  # The splitter will say where.
            for cells in first_lines:
                if len(cells) >= named and "".join(cells).strip() and not "".join(cells[len(header) :]).strip():
                    widths[len(cells)] += 1
        return widths.most_common(1)[0][0]

    def _misfits(self, splitter: Splitter) -> float:
        with suppress(RefusedFile):
            return sum(isinstance(part, Line) for part in splitter.split(self._below_header()))
        return float("inf")


def _top(blocks: Iterator[Block]) -> list[bytes]:
    top: list[bytes] = []
    for block in blocks:
        top += block.data.splitlines(keepends=True)
        if len(top) >= SEARCHED_LINES:
            break
    return top


def _find_header(lines: list[str], layout: Layout) -> tuple[Header, Dialect, int]:
    """Each line is tried with each separator. The number is that of the header's last line."""
    tried: list[Header] = []
    for index in (index for index, line in enumerate(lines) if line.strip()):
        found = max(_candidates(lines, index, layout), key=lambda c: (len(c[0].places), len(c[0].cells)), default=None)
        if found and len(found[0].places) == len(layout.columns):
            return found
        tried += found[:1] if found else []
    raise no_header(tried, layout)


def _candidates(lines: list[str], index: int, layout: Layout) -> Iterator[tuple[Header, Dialect, int]]:
    line = lines[index]
    for separator in layout.separator or SEPARATORS:
        spaced = 0 < line.count(separator + " ") >= line.rstrip().rstrip(separator).count(separator)
        dialect, rest = Dialect(separator, spaced, layout.quoting or "double"), iter(lines[index:])
        with suppress(csv.Error):
            cells = next(dialect.reader(rest))
            yield as_header(Line(index + 1, cells), layout), dialect, len(lines) - len(list(rest))


def _each_alone(lines: list[str], dialect: Dialect) -> list[Line]:
    """Those with text. A stray quote in one does not reach the next."""
    split = (Line(number, next(dialect.reader(iter([line])))) for number, line in enumerate(lines, start=1))
    return [line for line in split if "".join(line.cells).strip()]
