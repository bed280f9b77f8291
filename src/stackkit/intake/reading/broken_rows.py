"""Names the cause when a row is cut off or has too many or too few cells."""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from stackkit.intake.reading.errors import RefusedFile
from stackkit.intake.reading.header import Header, Line, Rows
from stackkit.intake.reading.layout import DATE_KINDS, NUMBER_KINDS, Layout
from stackkit.intake.reading.values import Table


def check_last_value(earlier: Rows | None, rows: Rows, header: Header, layout: Layout) -> None:
    """A file cut inside its very last value still has whole rows. `United Kin` gives it away, as does `3/1/20`."""
    place = len(header.cells) - 1
    column = next((column for column in layout.columns if header.places[column.name] == place), None)
    if not column or column.kind in NUMBER_KINDS:  # 2.5 below 2.55 is nothing unusual.
        return
    cells = rows.cells[place]
    last = cells[-1].as_py()
    above = pa.concat_arrays([earlier.cells[place], cells[:-1]]) if earlier else cells[:-1]
    alike = above.filter(pc.starts_with(above, last)).unique().to_pylist() if last else []
    half_a_year = (
        column.kind in DATE_KINDS
        and re.search(r"[-/. ](19|20)$", last)
        and pc.any(pc.match_substring_regex(above, r"[-/. ]\d{4}$")).as_py()
    )
    if half_a_year or (alike and last.strip() not in map(str.strip, alike)):
        raise RefusedFile(
            "The file ends without a line end, in what looks like the start of a value. "
            "If it is cut off, send it again; if it is whole, end it with a line end.",
            line=rows.lines[-1],
            column=column.header,
            value=last,
        )


def is_in_one_cell(line: Line, table: Table) -> bool:
    first, *others = (cell for cell in line.cells if cell)
    separators = re.sub(r'"[^"]*"', "", first).count(table.separator) if table.separator else 0
    return not others and 0 < separators == len(table.header.cells) - 1


def wrong_width(line: Line, table: Table, layout: Layout) -> RefusedFile:
    width, found, column = len(table.header.cells), len(line.cells), None
    problem = f"The header has {width} values and this row has {found}."
    if is_in_one_cell(line, table):
        problem = "The whole line is in quotes, as a spreadsheet saves a row that it has in one cell. Export it again."
    elif found < width:
        problem += " If it is cut off, send the file again. If it is a note, declare the source's footer."
        column = next((c.header for c in layout.columns if table.header.places[c.name] == found), None)
    elif found == width:
        problem = "Other rows end in a separator and this one does not. If it is cut off, send the file again."
    else:
        problem += f" Put values that contain {table.separator!r} in quotes."
    return RefusedFile(problem, line=line.number, column=column, value=table.separator.join(line.cells))
