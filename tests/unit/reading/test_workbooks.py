"""Sheets of .xlsx workbooks."""

import io
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import openpyxl
import pytest

from stackkit.intake.reading import Column, Layout

LAYOUT = Layout(
    [
        Column("No", "no", "identifier"),
        Column("At", "at", "timestamp"),
        Column("Cost", "cost", "decimal"),
        Column("Remark", "remark", required=False),
    ],
    period_column="at",
)
HEADER = ["No", "At", "Cost", "Remark"]
AT = datetime(2010, 12, 1, 8, 26)
ROW = [7, AT, 1.125, "two\nlines"]
READ = ("7", AT.replace(tzinfo=UTC), Decimal("1.125"), "two\nlines")


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    out = io.BytesIO()
    book.save(out)
    return out.getvalue()


def repacked(content, old, new):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as after:
        assert any(old in before.read(name) for name in before.namelist())
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return out.getvalue()


def test_cells_are_read_as_the_sheet_shows_them(read, left_out):
    def formats(book):
        book["Data"]["A6"].number_format = "00000"
        book["Data"]["D6"].number_format = "0.00"

    rows = [
        ["Orders"],
        [],
        HEADER,
        ROW,
        [],
        [42, "1.12.2010 08:26", "2,50"],
        ["x", AT, 0.1 + 0.2, 2.5],
        ["Total", None, 3.925],
    ]
    found = read(workbook(formats, About=[["Made by Ann"]], Data=rows), LAYOUT)
    assert found == [READ, ("00042", READ[1], Decimal("2.5"), None), ("x", READ[1], Decimal("0.3"), "2.5")]
    assert left_out == [1, 8]


def test_refusal_gives_the_number_of_the_sheets_row(refusal):
    refused = refusal(workbook(Data=[HEADER, ROW, [], [8, AT, "#DIV/0!"]]), LAYOUT)
    assert (refused.line, refused.column) == (4, "Cost")


def test_identifier_with_more_digits_than_a_sheet_keeps_is_refused(refusal):
    assert "drops digits" in refusal(workbook(Data=[HEADER, [4111111111111110, AT, 1]]), LAYOUT).problem


def test_formula_gives_its_result_and_is_refused_without_one(read, refusal):
    content = workbook(Data=[HEADER, [7, AT, 1, "=1+2"]])
    assert "no result" in refusal(content, LAYOUT).problem
    assert read(repacked(content, b"</f><v />", b"</f><v>3</v>"), LAYOUT)[0][3] == "3"


def test_rows_beyond_the_size_that_the_sheet_states_are_read(read):
    assert read(repacked(workbook(Data=[HEADER, ROW, ROW]), b"A1:D3", b"A1:D2"), LAYOUT) == [READ] * 2


def test_two_sheets_with_the_columns_need_a_declaration(read, refusal):
    content = workbook(May=[HEADER], June=[HEADER, ROW])
    assert "declare the source's sheet" in refusal(content, LAYOUT).problem
    assert read(content, replace(LAYOUT, sheet="June")) == [READ]
    assert "no sheet 'July'" in refusal(content, replace(LAYOUT, sheet="July")).problem


def test_declared_date_format_leaves_date_cells_alone(read):
    assert read(workbook(Data=[HEADER, ROW]), replace(LAYOUT, date_format="%d%m%Y")) == [READ]


def test_workbook_in_a_zip(read):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("orders.xlsx", workbook(Data=[HEADER, ROW]))
    assert read(out.getvalue(), LAYOUT) == [READ]


@pytest.mark.parametrize(("setting", "most"), [("INTAKE_MAX_BYTES", 25_000), ("INTAKE_MAX_LINE_BYTES", 25_000)])
def test_limits_count_what_is_unpacked(refusal, monkeypatch, setting, most):
    content = workbook(Data=[HEADER, [7, AT, 1, "x" * 30_000]])
    assert len(content) < most
    monkeypatch.setenv(setting, str(most))
    assert setting in refusal(content, LAYOUT).problem


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"</sheetData>", b""), (b"<worksheet ", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet '), (b"sheet.main", b"other")],
)
def test_damaged_workbook_is_refused(refusal, old, new):
    assert "damaged" in refusal(repacked(workbook(Data=[HEADER, ROW]), old, new), LAYOUT).problem
