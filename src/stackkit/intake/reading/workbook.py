"""A sheet of an .xlsx workbook as a table. Cells become text that the columns read one way only."""

from __future__ import annotations

import re
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils.escape import unescape

from stackkit import settings
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.header import SEARCHED_LINES, Line, Rows, as_header, no_header, titles
from stackkit.intake.reading.layout import NUMBER_KINDS, Layout
from stackkit.intake.reading.packing import CHUNK_BYTES, check_size, unpacked

LAST_ROW = 1_048_576
EXACT_DIGITS = 15  # A spreadsheet keeps no more.


class Workbook:
    separator = ""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path = path
        self.layout = layout
        with _open(path) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.title == layout.sheet]
            if layout.sheet and not sheets:
                raise RefusedFile(f"The workbook has no sheet {layout.sheet!r}. Rename it, or correct the source.")
            sheets = sheets or [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            tops = {sheet.title: _top(sheet) for sheet in sheets}
        tried = {name: [as_header(line, layout) for line in top] for name, top in tops.items()}
        found = {name: h for name in tried for h in reversed(tried[name]) if len(h.places) == len(layout.columns)}
        if not found:
            raise no_header((header for headers in tried.values() for header in headers), layout)
        if len(found) > 1:
            raise RefusedFile(f"{len(found)} sheets have these columns. Keep one, or declare the source's sheet.")
        [(self.sheet, self.header)] = found.items()
        above = [line for line in tops[self.sheet] if line.number < self.header.line]
        self.titles = titles([self._as_wide_as_header(line) for line in above], self.header, layout)

    def parts(self) -> Iterator[Rows | Line]:
        longest = settings.get("INTAKE_MAX_LINE_BYTES")
        lines: list[Line] = []
        size = 0
        for line in self._lines():
            if (length := len("".join(line.cells).encode())) > longest:
                raise RefusedFile(
                    f"The row is over {longest:,} bytes. Correct it, or raise INTAKE_MAX_LINE_BYTES.", line=line.number
                )
            lines.append(self._as_wide_as_header(line))
            # A workbook stores a repeated text once, so its own size says little.
            check_size(size + length)
            if (size + length) // CHUNK_BYTES > size // CHUNK_BYTES:
                yield self.header.rows_of(lines)
                lines = []
            size += length
        if lines:
            yield self.header.rows_of(lines)

    def _lines(self) -> Iterator[Line]:
        columns = {self.header.places[column.name]: column for column in self.layout.columns}
        with closing(self._rows(results=True)) as rows, closing(self._rows(results=False)) as formulas:
            for number, row in rows:
                if number <= self.header.line:
                    continue
                # An empty cell with a style looks the same. Only then is the sheet read a second time to tell.
                if blank := [place for place in columns if place < len(row) and _lacks_result(row[place])]:
                    written = next(cells for at, cells in formulas if at == number)
                    for place in (place for place in blank if written[place].data_type == "f"):
                        raise RefusedFile(
                            "This formula has no result yet. Open the workbook in a spreadsheet and save it.",
                            line=number,
                            column=columns[place].header,
                        )
                cells = [_text(cell, columns[at].kind if at in columns else "text") for at, cell in enumerate(row)]
                if "".join(cells).strip():
                    yield Line(number, cells)

    def _rows(self, results: bool) -> Generator[tuple[int, Sequence[Any]]]:
        with _open(self.path, results) as book:
            book[self.sheet].reset_dimensions()  # Some programs state too few rows.
            for number, row in enumerate(book[self.sheet].iter_rows(), start=1):
                if number > LAST_ROW:
                    raise RefusedFile(f"The sheet has more than {LAST_ROW:,} rows. Send it as CSV.")
                yield number, row

    def _as_wide_as_header(self, line: Line) -> Line:
        width = len(self.header.cells)
        return line._replace(cells=line.cells[:width] + [""] * (width - len(line.cells)))


@contextmanager
def _open(path: Path, results: bool = True) -> Iterator[Any]:
    with unpacked(path) as stream:
        with ZipFile(stream) as archive:
            check_size(sum(member.file_size for member in archive.infolist()))
        try:
            with warnings.catch_warnings(action="ignore"):  # They are about styles and drawings.
                book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
            with closing(book):
                yield book
        except (SyntaxError, ValueError, LookupError, TypeError, AttributeError, OSError):
            raise RefusedFile("The workbook is damaged, or is no .xlsx. Save it again, or as CSV.") from None


def lines_of(path: Path) -> Iterator[bytes]:
    """The rows of every sheet as text, to compare two workbooks."""
    size = 0
    with _open(path) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            for row in islice(sheet.iter_rows(values_only=True), LAST_ROW):
                line = "\t".join("" if value is None else str(value) for value in row).rstrip().encode()
                check_size(size := size + len(line))
                yield line + b"\n"


def _top(sheet: Any) -> list[Line]:
    sheet.reset_dimensions()
    rows = enumerate(islice(sheet.iter_rows(), SEARCHED_LINES), start=1)
    lines = (Line(number, [_text(cell, "text") for cell in row]) for number, row in rows)
    return [line for line in lines if "".join(line.cells).strip()]


def _lacks_result(cell: Any) -> bool:
    return cell is not EMPTY_CELL and cell.value is None and cell.data_type == "n"


def _text(cell: Any, kind: str) -> str:
    match value := cell.value:
        case None:
            return ""
        case str():
            # A character can be written as _x000D_, and an emoji as two of those.
            return str(unescape(value)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, kind, cell.number_format or "")
        case datetime() if kind == "text" and value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    return str(value)


def _number(value: float, kind: str, number_format: str) -> str:
    # 0.1 + 0.2 is stored as 0.30000000000000004 and shown as 0.3. Large amounts need all their digits.
    number = Decimal(f"{value:.{EXACT_DIGITS}g}" if abs(value) < 1e11 else repr(value))
    if kind in NUMBER_KINDS:
        # Without a decimal mark, so that text cells beside it may have either.
        whole, _, part = f"{number:f}".partition(".")
        return f"{whole}{part}e-{len(part)}" if part else whole
    if kind == "identifier" and number.adjusted() >= EXACT_DIGITS:
        return f"{number:E}"  # Its last digits are lost, and so it is refused.
    return f"{number:f}".zfill(len(number_format) if re.fullmatch("0+", number_format) else 0)
