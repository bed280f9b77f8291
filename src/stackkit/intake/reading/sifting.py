"""Sorts the lines below the header into rows, lines to leave out, and reasons to refuse the file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from stackkit.intake.reading import broken_rows, footers
from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.header import Line, Rows, could_be_row
from stackkit.intake.reading.layout import NUMBER_KINDS, Layout, header_key
from stackkit.intake.reading.totals import Totals, Verdict
from stackkit.intake.reading.values import Batch, Table, Values

UNCLEAR = (
    "This may be a row, or a total or note. Remove it, or declare the source's footer: "
    "the words that it starts with, or False if every line is a row."
)


class Sifter:
    def __init__(self, table: Table, layout: Layout, values: Values, left_out: list[int]) -> None:
        self.table = table
        self.header = table.header
        self.layout = layout
        self.values = values
        self.left_out = left_out
        starts = [layout.footer] if isinstance(layout.footer, str) else layout.footer or []
        self.declared = tuple(start.strip().casefold() for start in starts)
        self.totals = Totals(layout, table.header)
        self.edges: list[tuple[Line, Batch]] = []  # the first row and the last so far
        self.footer: Line | None = None  # it was left out on condition that no row follows
        self.ends_in_total = False  # and their sum shows that all the lines above are rows

    def batches(self) -> Iterator[Batch]:
        earlier = None
        for part in self.table.parts():
            if isinstance(part, Line):
                if not self._leaves_out(part, could_be=False):
                    raise broken_rows.wrong_width(part, self.table, self.layout)
                continue
            start = 0
            for index in self._worth_a_look(part):
                line = _line(part, index)
                could_be = could_be_row(line, self.header, self.layout)
                if not could_be or self._has_a_label(line):
                    yield from self._take(part, start, index)
                    start = index + self._leaves_out(line, could_be)
            if not part.ended and start < len(part.lines):
                broken_rows.check_last_value(earlier, part, self.header, self.layout)
            yield from self._take(part, start, len(part.lines))
            earlier = part
        self._check_end()

    def _take(self, rows: Rows, start: int, end: int) -> Iterator[Batch]:
        if start == end:
            return
        if self.footer:
            raise _refusal(UNCLEAR, self.footer)
        batch = self.values.batch(
            Rows({at: cells[start:end] for at, cells in rows.cells.items()}, rows.lines[start:end])
        )
        self.totals.add(batch)
        first, last = (
            (_line(rows, start + at), Batch([values[at : at + 1] for values in batch.values], [batch.lines[at]]))
            for at in (0, end - start - 1)
        )
        self.edges = [self.edges[0] if self.edges else first, last]
        yield batch

    def _worth_a_look(self, rows: Rows) -> list[int]:
        """Few lines, but all that may be no row."""
        some = max(self.header.places.values())
        found = [pc.equal(pc.utf8_lower(rows.cells[some]), self.header.cells[some].lower())]
        for place in rows.cells.keys() - (set(self.totals.places.values()) - {0}):
            distinct = rows.cells[place].unique()
            marked = [pc.match_substring_regex(distinct, footers.TOTAL_WORD)]
            marked += [pc.match_substring_regex(distinct, footers.NOTE)] if place == 0 else []
            marked += [pc.match_substring(distinct, start, ignore_case=True) for start in self.declared]
            if len(labels := distinct.filter(reduce(pc.or_, marked))):
                found.append(pc.is_in(rows.cells[place], labels))
        required = (self.header.places[column.name] for column in self.layout.columns if column.required)
        found += [pc.equal(rows.cells[place], pa.scalar("")) for place in required]
        indices: list[int] = pc.indices_nonzero(reduce(pc.or_, found)).to_pylist()
        return indices

    def _has_a_label(self, line: Line) -> bool:
        return (
            any(map(footers.has_total_word, line.cells))
            or self._repeats_header(line)
            or footers.is_rule(line.cells)
            or self._is_declared(line, could_be=True)
        )

    def _leaves_out(self, line: Line, could_be: bool) -> bool:
        if self._is_declared(line, could_be) or (self.declared and self.footer and not could_be):
            self.footer = line
        elif not (
            self._repeats_header(line)
            or self._gives_units(line)
            or (footers.is_rule(line.cells) and not (could_be and self.edges))
            or (self.layout.footer is not False and self._is_footer(line, could_be))
        ):
            return False
        self.left_out.append(line.number)
        return True

    def _repeats_header(self, line: Line) -> bool:
        """As when files are joined. With one column, that may as well be a value."""
        places = self.header.kept_places
        return len(line.cells) > places[-1] > 0 and all(
            header_key(line.cells[place]) == header_key(self.header.cells[place]) for place in places
        )

    def _gives_units(self, line: Line) -> bool:
        """Right below the header, with words like `kg` in the columns of numbers and nothing in the others."""
        if line.number != self.header.line + 1 or len(line.cells) <= max(self.header.places.values()):
            return False
        cells = [(column, line.cells[self.header.places[column.name]].strip()) for column in self.layout.columns]
        return (
            any(column.required and not cell for column, cell in cells)
            and all(
                not cell or (column.kind in NUMBER_KINDS and not re.search(r"\b\d", cell)) for column, cell in cells
            )
            and any(cell for _, cell in cells)
        )

    def _is_declared(self, line: Line, could_be: bool) -> bool:
        """An item called `Total Care` is not the footer `Total`."""
        first = next((cell.strip().casefold() for cell in line.cells if cell.strip()), "")
        if could_be and len(line.cells) > 1:
            return first in self.declared or first.rstrip(" :") in self.declared
        return first.startswith(self.declared)

    def _is_footer(self, line: Line, could_be: bool) -> bool:
        if not (could_be or line.ended) and len(line.cells) == 1 and line.cells[0].isalpha() and line.cells[0] != "EOF":
            return False  # `Sum` is rather what a cut has left of `Summer hat`.
        if not could_be and self._is_note(line):
            return True
        verdict = self.totals.judge(line, could_be)
        if verdict is Verdict.UNCLEAR:
            raise _refusal(UNCLEAR, line)
        if verdict is Verdict.WRONG_TOTAL:
            raise _refusal(f"The rows above do not add up to this line, so some may be lost. {UNCLEAR}", line)
        if verdict is Verdict.TOTAL_IF_LAST:
            self.footer, self.ends_in_total = line, True
        return verdict is not Verdict.ROW

    def _is_note(self, line: Line) -> bool:
        text, rows = _text(line), self.totals.sums.rows
        if (count := footers.stated_count(text)) is not None:
            # A trailer may count itself and the header.
            if not 0 <= count - rows <= (2 if text.lower().startswith("tr") else 0):
                raise _refusal(
                    f"This line counts {count:,} rows, but {rows:,} are above it. Send the whole file.", line
                )
        elif self.totals.has_figures(line):
            return False
        elif footers.is_note(text) and sum(bool(cell.strip()) for cell in line.cells) <= 2:
            return True
        elif not self._is_free_text(line):
            return False
        self.footer = line
        return True

    def _is_free_text(self, line: Line) -> bool:
        """Below an empty line, and too unlike a row to be one that lacks a value or is cut off."""
        required = [column for column in self.layout.columns if column.required]
        return (
            line.number > (self.edges[-1][0].number if self.edges else self.header.line) + 1
            and (line.ended or _text(line).endswith("."))
            and any(column.kind not in ("text", "identifier") for column in required)
            and (len(line.cells) == 1 or len(required) > 2)
            and footers.is_prose(line.cells)
            and not broken_rows.is_in_one_cell(line, self.table)
        )

    def _check_end(self) -> None:
        if self.declared and self.edges and not self.footer:
            raise RefusedFile("The file lacks the footer that the source declares. If it is cut off, send it again.")
        if self.layout.footer is not None or self.ends_in_total or not self.edges:
            return
        for last, (line, values) in enumerate(self.edges):
            if self.totals.may_be_total(line, values, bool(last)) or (last and self._may_be_note(line)):
                raise _refusal(UNCLEAR, line)

    def _may_be_note(self, line: Line) -> bool:
        if (count := footers.stated_count(_text(line))) is not None:
            # Records and a trailer are also things to sell.
            return count == self.totals.sums.rows - 1 or not line.cells[0].isalpha()
        return not "".join(line.cells[1:]).strip() and not line.cells[0].isalpha() and footers.is_note(line.cells[0])


def _line(rows: Rows, index: int) -> Line:
    cells = [""] * (max(rows.cells) + 1)
    for place, column in rows.cells.items():
        cells[place] = column[index].as_py()
    return Line(rows.lines[index], cells, rows.ended or index < len(rows.lines) - 1)


def _text(line: Line) -> str:
    return " ".join(cell.strip() for cell in line.cells if cell.strip())


def _refusal(problem: str, line: Line) -> RefusedFile:
    return RefusedFile(problem, line=line.number, value=_text(line))
