"""Splits lines into cells.

Python's strict `csv` reader decides what a row is. pyarrow's is several times faster, but it forgives
broken quotes and counts no lines, so it only gets blocks in which every line is one well-formed row.
"""

from __future__ import annotations

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.header import Header
from stackkit.intake.reading.text import Block, limit


class Rows(NamedTuple):
    cells: dict[str, pa.Array]  # as written, by column name
    lines: Sequence[int]  # where each row starts
    open_ended: bool  # nothing, not even a line end, follows the last cell


def split_rows(blocks: Iterator[Block], header: Header) -> Iterator[Rows]:
    regular = _regular_lines(header)
    for block in blocks:
        if not header.spaced and pc.match_substring_regex(pa.scalar(block.data), regular).as_py():
            yield _split_regular(block, header)
        else:
            yield from _split_any(block, blocks, header)


def _regular_lines(header: Header) -> str:
    separator = header.separator
    cell = rf'(?:[^"{separator}\r\n][^{separator}\r\n]*|"(?:[^"\r\n]|"")*"|)'
    # A visible first character rules out an empty row.
    first = rf'(?:[!#-+\--:<-~][^{separator}\r\n]*|"[!#-~](?:[^"\r\n]|"")*")'
    return rf"\A(?:{first}{(separator + cell) * (len(header.cells) - 1)}(?:\r\n|\n|\r))+\z"


def _split_regular(block: Block, header: Header) -> Rows:
    wanted = {name: str(place) for name, place in header.places.items()}
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block.data),
        pyarrow.csv.ReadOptions(
            column_names=[str(place) for place in range(len(header.cells))],
            block_size=len(block.data) + 1,
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(delimiter=header.separator),
        pyarrow.csv.ConvertOptions(
            include_columns=list(wanted.values()),
            column_types=dict.fromkeys(wanted.values(), pa.string()),
            check_utf8=False,
        ),
    )
    cells = {name: table[place].combine_chunks() for name, place in wanted.items()}
    return Rows(cells, range(block.line, block.line + table.num_rows), open_ended=False)


class _Lines:
    """One block's lines, and the next block's if a quoted value runs on into it."""

    def __init__(self, block: Block, following: Iterator[Block]) -> None:
        self.waiting = deque(block.data.splitlines(keepends=True))
        self.following = following
        self.longest = limit("INTAKE_MAX_LINE_BYTES")
        self.blocks = 1
        self.row: list[bytes] = []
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
            self.row.append(line)
            yield line.decode()

    def start_row(self) -> None:
        self.row, self.row_bytes = [], 0

    def row_text(self) -> str:
        return b"".join(self.row).decode().rstrip("\r\n")


def _split_any(block: Block, following: Iterator[Block], header: Header) -> Iterator[Rows]:
    lines = _Lines(block, following)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=header.spaced, strict=True)
    while lines.waiting:
        rows, starts, open_ended, blocks = [], [], False, lines.blocks
        while lines.waiting and lines.blocks == blocks:
            line = block.line + reader.line_num
            lines.start_row()
            try:
                row = next(reader)
            except csv.Error as error:
                raise RefusedFile(
                    f"A quoted value does not end properly ({error}). If the file is cut off, send it again; "
                    "otherwise put the whole value in quotes and double the quotes inside it.",
                    line=line,
                    value=lines.row_text(),
                ) from None
            if not "".join(row).strip():
                continue
            if len(row) != len(header.cells):
                raise _ragged(row, header, line, lines.row_text())
            rows.append(row)
            starts.append(line)
            open_ended = not lines.row[-1].endswith((b"\n", b"\r", b'"'))
        if rows:
            cells = {name: pa.array([row[at] for row in rows], pa.string()) for name, at in header.places.items()}
            yield Rows(cells, starts, open_ended)


def _ragged(row: list[str], header: Header, line: int, text: str) -> RefusedFile:
    counts = f"The header has {len(header.cells)} values and this row has {len(row)}."
    if len(row) < len(header.cells):
        advice = "It is cut off or no row of the table: complete or remove it."
        return RefusedFile(f"{counts} {advice}", line=line, column=header.cells[len(row)].strip(), value=text)
    advice = f"Put values that contain {header.separator!r} in quotes."
    return RefusedFile(f"{counts} {advice}", line=line, column=str(len(header.cells) + 1), value=text)
