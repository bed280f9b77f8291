"""Lines that are no rows: which are left out, which are rows after all, and which are refused."""

from dataclasses import replace
from decimal import Decimal

import pytest

from stackkit.intake.reading import Column, Layout

SHORT = Layout([Column("Part", "part"), Column("Cost", "cost", "decimal")])
PARTS = "Part,Cost\nBolt,1.20\nNut,0.30\n"
LONG = Layout([Column("No", "no", "identifier"), Column("Day", "day", "date"), *SHORT.columns])
ORDERS = "No,Day,Part,Cost\n1,2010-12-01,Bolt,1.20\n2,2010-12-01,Nut,0.30\n"


@pytest.mark.parametrize(
    "footer",
    [
        "Total,1.50",
        "TOTAL:,$1.50",
        "Grand Total,1.5",
        "Total (2 parts),1.50",
        "Summe,1.50",
        ",1.50",
        "Total: 1.50",
        "(2 rows)",
        "2 rows selected.",
        "Record count: 2",
        "Generated on 2010-12-02 by Ann,",
        "*** End of report ***",
        "\x1a",
        "Prices are net of any tax.",
    ],
)
@pytest.mark.parametrize("end", ["\n", ""])
def test_footer_is_left_out_and_counted(read, left_out, footer, end):
    assert read(f"{PARTS}\n{footer}{end}", SHORT) == read(PARTS, SHORT)
    read(f"{PARTS}\n{footer}{end}", SHORT)
    assert left_out == [5]


@pytest.mark.parametrize(
    "footer", ["Total,,,1.50", ",,Total,1.51", ",,,1.50", "Total,,All,1.50", "TRAILER,4", "Total,1.5"]
)
def test_footer_with_gaps(read, left_out, footer):
    assert len(read(f"{ORDERS}{footer}\n", LONG)) == 2
    assert left_out == [4]


@pytest.mark.parametrize("label", ["Grand total", "Total 2 in 1 shampoo", "# 5 pencil", "Notes: A5 pad"])
def test_line_with_gaps_and_a_figure_that_is_not_the_sum_is_never_left_out(refusal, label):
    assert refusal(f"{ORDERS}{label},,,7.00\n3,2010-12-01,Pipe,4\n", LONG).line == 4


def test_title_subtotals_and_notes_together(read, left_out):
    content = f"Printed,2010-12-02\n\n{PARTS}Subtotal,1.50\nPipe,4\nSubtotal,4\n--,--\nTotal,5.50\n\nSource: stock\n"
    assert [part for part, _ in read(content, SHORT)] == ["Bolt", "Nut", "Pipe"]
    assert left_out == [1, 6, 8, 9, 10, 12]


def test_row_of_units_is_left_out(read, left_out):
    assert len(read(ORDERS.replace("Cost\n", "Cost\n,,,EUR/m2\n"), LONG)) == 2
    assert left_out == [2]


def test_label_may_be_in_a_column_that_is_not_read(read):
    assert len(read(PARTS + "Total,1.50\n", Layout([Column("Cost", "cost", "decimal")]))) == 2


@pytest.mark.parametrize(
    "rows",
    [
        "Total,0.70",
        "Total,7.00\nPipe,4",
        "Total Care,0.40",
        "Trailer,900",
        "Source code,5",
        "Note: fragile,5",
        "Pipe,1.50",
    ],
)
def test_item_with_such_a_name_is_a_row(read, left_out, rows):
    expected = [(part, Decimal(cost)) for part, cost in (row.split(",") for row in rows.splitlines())]
    assert read(f"{PARTS}{rows}\n", SHORT)[2:] == expected
    assert left_out == []


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (PARTS + "Total,1.51\n", 4, "footer"),
        (PARTS + "Total,7.00\n", 4, "footer"),
        (PARTS + "Total,1.51\n\nPrices are net of any tax.\n", 4, "footer"),
        (PARTS + "Pipe,4\nKokku,5.50\n\nPrices are net of any tax.\n", 5, "footer"),
        (PARTS.replace("Cost\n", "Cost\nTotal,1.50\n") + "(3 rows affected)\n", 2, "footer"),
        (PARTS + "Sum", 4, "cut off"),
        (PARTS + "End", 4, "cut off"),
        (PARTS + "Pipe,1\nTap,1\nCap,1\nTotal,2\n", 7, "footer"),
        (PARTS + "Refund,-1\nTotal,0.70\n", 5, "footer"),
        (PARTS + "Total,1.50\nPipe,4\n", 4, "footer"),
        (PARTS + "East Total,1.50\nPipe,4\n", 4, "footer"),
        (PARTS + "Pipe,4\nKokku,5.50\n", 5, "footer"),
        (PARTS + "Pipe,4\nTap,4\nTotal,30\n", 6, "footer"),
        (PARTS.replace("Cost\n", "Cost\nTotal,1.50\n"), 2, "footer"),
        (PARTS + "Record count,2\n", 4, "footer"),
        (PARTS + "Grand total,9.00\n", 4, "do not add up"),
        (PARTS + "\n(3 rows affected)\n", 5, "counts 3 rows, but 2"),
        (PARTS + "Pipe,\n", 4, "missing"),
        (PARTS + "\nLong brass pipe with tap,\n", 5, "missing"),
        (PARTS + "\nLong brass pipe with ta", 5, "cut off"),
        (PARTS + "Total Care,\n", 4, "missing"),
        (PARTS + ",4.00\n", 4, "missing"),
        (PARTS + ",1.50\nPipe,4\n", 4, "footer"),
        ("Part,Cost\nBolt,unknown\n", 2, "not a number"),
        ("Part,Cost,Shelf\nBolt,1,A\n,,B\n", 3, "missing"),
    ],
)
def test_what_may_be_a_row_or_hide_a_loss_is_refused(refusal, content, line, cause):
    refused = refusal(content, SHORT)
    assert refused.line == line
    assert cause in refused.problem


def test_note_that_would_be_a_valid_row_is_refused(refusal):
    layout = Layout([Column("Part", "part"), Column("Remark", "remark", required=False)])
    assert refusal("Part,Remark\nBolt,\nExported by Ann,\n", layout).line == 3


def test_declared_footer(read, refusal, left_out):
    layout = replace(SHORT, footer=["Total", "VAT"])
    assert len(read(PARTS + "Total Care,3\nTotal,99\nVAT,20\nAsk Ann\n", layout)) == 3
    assert left_out == [5, 6, 7]
    assert refusal(PARTS + "Total,1.50\nPipe,4\n", layout).line == 4
    assert "cut off" in refusal(PARTS, layout).problem


def test_no_footer_makes_every_line_a_row(read, refusal):
    layout = replace(SHORT, footer=False)
    assert read(PARTS + "Total,1.50\n", layout)[-1] == ("Total", Decimal("1.5"))
    assert refusal(PARTS + "(2 rows)\n", layout).line == 4


def test_repeated_header_is_no_row_of_text(read, left_out):
    layout = Layout([Column("A", "a"), Column("B", "b")])
    assert read("A,B\nx,y\nA,B\nA,z\n", layout) == [("x", "y"), ("A", "z")]
    assert left_out == [3]
