"""Splits the lines of a CSV file into cells.

Python's strict `csv` reader decides what a row is. pyarrow's is several times faster, but it forgives
broken quotes and counts no lines, so it only gets blocks in which every line is one well-formed row or empty.
"""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stackkit import settings
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.header import Header, Line, Rows, could_be_row
from stackkit.intake.reading.layout import DATE_KINDS, NUMBER_KINDS, Layout, Quoting
from stackkit.intake.reading.text import Block

# The pattern of a wider row is more than pyarrow's regular expressions take.
WIDEST_FAST_ROW = 250


@dataclass(frozen=True)
class Dialect:
    separator: str
    spaced: bool  # a space follows each separator, and is no part of the value
    quoting: Quoting

    def reader(self, lines: Iterator[str], strict: bool = False) -> Iterator[list[str]]:
        if self.quoting == "backslash":
            # Only these are escapes. The reader would drop any other backslash, as in C:\data or \N.
            escape = re.compile(rf'(\\[\\"{re.escape(self.separator)}])|\\')
            lines = (escape.sub(lambda found: found[1] or "\\\\", line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.separator,
            skipinitialspace=self.spaced,
            escapechar="\\" if self.quoting == "backslash" else None,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            strict=strict,
        )


@dataclass(frozen=True)
class Splitter:
    layout: Layout
    header: Header
    dialect: Dialect
    width: int  # of a row, which may end in more or fewer empty cells than the header

    def split(self, blocks: Iterator[Block]) -> Iterator[Rows | Line]:
        """Lines of another width come singly. Empty ones are dropped."""
        fast = not self.dialect.spaced and self.width <= WIDEST_FAST_ROW
        for block in blocks:
            if not (fast and (rows := self._split_regular(block))):
                yield from self._split_any(block, blocks)
            elif rows.lines:
                yield rows

    def fits(self, cells: list[str]) -> bool:
        return len(cells) == self.width and not "".join(cells[len(self.header.cells) :]).strip()

    def _split_regular(self, block: Block) -> Rows | None:
        quoting, mark = self.dialect.quoting, rf"\x{ord(self.dialect.separator):02x}"
        if not block.data.endswith((b"\n", b"\r")) or (quoting == "backslash" and b"\\" in block.data):
            return None
        bare, quoted = rf"[^{mark}\r\n]*", r'"(?:[^"\r\n]|"")*"'
        cell = bare if quoting == "none" else rf'(?:[^"{mark}\r\n]{bare}|{quoted}|)'
        named = min(self.width, len(self.header.cells))
        rest = (mark + cell) * (named - 1) + mark * (self.width - named)
        # A letter or digit at the start rules out an empty row.
        first = rf"\w{bare}" if quoting == "none" else rf'(?:\w{bare}|"\w{quoted[1:]})'
        if _matches(pa.scalar(block.data), rf"(?:{first}{rest}(?:\r\n|\n|\r))+").as_py():
            rows = self._parse(block.data)
            return Rows(rows, range(block.line, block.line + len(rows[0])))
        lines = pa.array(block.data.splitlines(), pa.binary()).view(pa.string())
        blank = r"[\s\p{Z}]*" if quoting == "none" else r'(?:[\s\p{Z}]*|"[\s\p{Z}]*")'
        filled = pc.invert(_matches(lines, f"{blank}(?:{mark}{blank})*"))
        if not (lines := lines.filter(filled)):
            return Rows({}, [])
        if not pc.all(_matches(lines, cell + rest)).as_py():
            return None
        numbers = pc.add(pc.indices_nonzero(filled).cast(pa.int64()), block.line)
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
        return Rows(self._parse(bytes(joined) + b"\n"), memoryview(bytes(numbers.buffers()[1])).cast("q")[: len(lines)])

    def _parse(self, data: bytes) -> dict[int, pa.Array]:
        wanted = [str(place) for place in self.header.kept_places]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(self.width)], block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.separator, quote_char=False if self.dialect.quoting == "none" else '"'
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), check_utf8=False
            ),
        )
        return {int(place): table[place].combine_chunks() for place in wanted}

    def _split_any(self, block: Block, following: Iterator[Block]) -> Iterator[Rows | Line]:
        source = _Lines(block, following)
        reader = self.dialect.reader(iter(source), strict=True)
        number, blocks = block.line, 1
        rows: list[Line] = []
        while source.waiting:
            source.start_row()
            try:
                cells = next(reader)
            except csv.Error as error:
                raise _bad_quotes(f"A quoted value does not end properly ({error}).", number, source.row) from None
            if len(source.row) > 1 and self._are_rows(source.row):
                raise _bad_quotes("A quoted value spans lines that each look like a row.", number, source.row)
            line = Line(number, cells, source.row[-1].endswith(("\n", "\r", '"')))
            number += len(source.row)
            if not "".join(cells).strip():
                continue
            if fits := self.fits(cells):
                rows.append(line)
            if rows and (not fits or source.blocks > blocks):
                yield self.header.rows_of(rows)
                rows, blocks = [], source.blocks
            if not fits:
                yield line
        if rows:
            yield self.header.rows_of(rows)

    def _are_rows(self, lines: Sequence[str]) -> bool:
        """Two inch marks in a file that quotes nothing would make one value of all the rows between them."""
        typed = any(c.required and c.kind in NUMBER_KINDS + DATE_KINDS for c in self.layout.columns)
        if self.layout.quoting or self.width == 1 or not (typed or self.dialect.separator in "\t|"):
            return False
        split = [line.rstrip("\r\n").split(self.dialect.separator) for line in lines if line.strip()]
        return all(self.fits(cells) and could_be_row(Line(0, cells), self.header, self.layout) for cells in split)


class _Lines:
    """One block's lines, and the next block's if a quoted value runs on into it."""

    def __init__(self, block: Block, following: Iterator[Block]) -> None:
        self.waiting = deque(block.data.splitlines(keepends=True))
        self.following = following
        self.longest = settings.get("INTAKE_MAX_LINE_BYTES")
        self.blocks = 1
        self.row: list[str] = []
        self.row_bytes = 0

    def __iter__(self) -> Iterator[str]:
        while True:
            if not self.waiting:
                if (block := next(self.following, None)) is None:
                    return
                self.waiting.extend(block.data.splitlines(keepends=True))
                self.blocks += 1
            line = self.waiting.popleft()
            self.row_bytes += len(line)
            if self.row and self.row_bytes > self.longest:
                raise csv.Error(f"the row is over INTAKE_MAX_LINE_BYTES, {self.longest:,} bytes")
            self.row.append(line.decode())
            yield self.row[-1]

    def start_row(self) -> None:
        self.row, self.row_bytes = [], 0


def _matches(values: pa.Array | pa.Scalar, pattern: str) -> pa.Array | pa.Scalar:
    return pc.match_substring_regex(values, rf"\A(?:{pattern})\z")


def _bad_quotes(problem: str, number: int, lines: list[str]) -> RefusedFile:
    return RefusedFile(
        f"{problem} If the file is cut off, send it again. Otherwise put the whole value in quotes and double the "
        "quotes inside it, or declare the source's quoting: 'none', 'backslash' or 'double'.",
        line=number,
        value="".join(lines).rstrip("\r\n"),
    )
