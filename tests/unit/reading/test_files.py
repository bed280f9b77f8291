"""Whole files: encodings, separators, headers, broken rows and limits."""

import csv
import gzip
import io
import re
import subprocess
import sys
import unicodedata
import zipfile
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import stackkit
from stackkit.intake.reading import Column, Layout, packing, read_batches

LAYOUT = Layout(
    [
        Column("InvoiceNo", "invoice", "identifier"),
        Column("Description", "description", required=False),
        Column("InvoiceDate", "at", "timestamp"),
        Column("UnitPrice", "price", "decimal"),
        Column("Country", "country"),
    ],
    period_column="at",
)
HEADER = "InvoiceNo,Description,InvoiceDate,UnitPrice,Country\n"
ROW = "1,MUG,2010-12-01 08:26:00,2.55,United Kingdom\n"
CLEAN = HEADER + ROW + 'C2,,2010-12-01 08:26:00,-0.001,EIRE\n3,"£5, 7"" ",2010-12-01 08:26:00,5,France\n'
AT = datetime(2010, 12, 1, 8, 26, tzinfo=UTC)
ROWS = [
    ("1", "MUG", AT, Decimal("2.55"), "United Kingdom"),
    ("C2", None, AT, Decimal("-0.001"), "EIRE"),
    ("3", '£5, 7" ', AT, Decimal(5), "France"),
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
seeded = settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def written(rows, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def resaved(change=list, **dialect):
    return written(map(change, csv.reader(io.StringIO(CLEAN))), **dialect)


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


SAME_ROWS = {
    **{encoding: CLEAN.encode(encoding) for encoding in ENCODINGS},
    "utf-16-be with a BOM": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip": gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    "zip": zipped({"export/": "", "export/a.csv": CLEAN, "__MACOSX/export/._a.csv": "x"}),
    "pipes": resaved(delimiter="|"),
    "rows end in a separator": HEADER + resaved(lambda row: [*row, ""]).split("\n", 1)[1],
    "header ends in a separator": CLEAN.replace("Country", "Country,"),
    "backslash before a quote": CLEAN.replace('""', '\\"'),
    "percentage beside the amount": resaved(lambda row: [row[3].replace("Price", "Price %"), *row]),
    "currency beside the amount": resaved(lambda row: [*row, row[3].replace("Price", "Price ($)").replace("5", "6")]),
    "dashes below the header": CLEAN.replace(HEADER, HEADER + "---------,-----------,--,--,--\n"),
    "two files joined": CLEAN.replace(ROW, ROW + "\ufeff" + HEADER),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "tabs": resaved(delimiter="\t"),
    "decimal commas": resaved(delimiter=";").replace(".", ","),
    "quoted decimal commas": resaved(quoting=csv.QUOTE_ALL).replace(".", ","),
    "sep line": "sep=;\n" + resaved(delimiter=";"),
    "space after separator": resaved(delimiter=";").replace(";", "; "),
    "column order": resaved(reversed),
    "extra columns": resaved(lambda row: ["x", *row, "x", ""]),
    "header spelling": CLEAN.replace(HEADER, 'INVOICE NO.,description ,invoice_date,"Unit\nPrice", Country\n'),
    "empty rows": CLEAN.replace("\n", '\n\n  \n,,,,\n"",""\n'),
    "rows of separators": CLEAN + ",,,,\n",
    "title": '"Best" sales; 2010,,,,\nExported,2010-12-02\n\n' + CLEAN,
}


@pytest.mark.parametrize("form", SAME_ROWS)
def test_gives_the_rows_of_the_clean_file(read, form):
    assert read(SAME_ROWS[form], LAYOUT) == ROWS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "cp1252"])
def test_only_pound_sign_is_on_the_last_line_of_a_large_file(read, encoding):
    content = (HEADER + ROW * 25_000 + ROW.replace("MUG", "£")).encode(encoding)
    rows = read(content, replace(LAYOUT, encoding="cp1252"))
    assert (len(rows), rows[-1][1]) == (25_001, "£")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("words", ["é", "€", "Côte d\u2019Ivoire", "½ °C ±", "“Größe” … ™", "A\u00a0B", "ÀÉÎÕÜ ñ ø"])
def test_declared_encoding_is_for_files_that_are_not_unicode(read, encoding, words):
    content = (HEADER + ROW.replace("MUG", words)).encode(encoding)
    assert read(content, replace(LAYOUT, encoding="cp1252"))[0][1] == words


def test_accent_may_be_the_very_last_byte(read):
    assert read(b"Item\nTh\xe9", Layout([Column("Item", "item")], encoding="cp1252")) == [("Thé",)]


@pytest.mark.parametrize(
    ("words", "encoding"), [("£5", "cp1252"), ("Żółta łódka", "cp1250"), ("Белая чашка", "cp1251"), ("東京", "cp932")]
)
def test_other_encodings_are_never_guessed(read, refusal, words, encoding):
    content = (HEADER + ROW + ROW.replace("MUG", words)).encode(encoding)
    refused = refusal(content, LAYOUT)
    assert (refused.line, "declare the source's encoding" in refused.problem) == (3, True)
    assert read(content, replace(LAYOUT, encoding=encoding))[1][1] == words


@pytest.mark.parametrize("rows_between", [0, 25_000])
def test_utf8_with_a_damaged_byte_is_not_read_in_the_declared_encoding(refusal, rows_between):
    good, damaged = ROW.replace("MUG", "Café").encode(), ROW.replace("MUG", "crème").encode().replace(b"\xa8", b"")
    layout, between = replace(LAYOUT, encoding="cp1252"), ROW.encode() * rows_between

    assert refusal(HEADER.encode() + good + between + damaged, layout).line == 3 + rows_between
    assert refusal(HEADER.encode() + damaged + between + good, layout).line == 2


def test_one_damaged_byte_is_refused_where_it_stands(refusal):
    assert refusal(CLEAN.encode() + ROW.replace("MUG", "É").encode("cp1252"), LAYOUT).line == 5


@pytest.mark.slow
@seeded
@given(
    texts=st.lists(
        st.text(st.sampled_from(" ,;\t\"'\\\r\nNa£") | st.characters(codec="utf-8", exclude_characters="\0")),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block_bytes=st.sampled_from([64, 90, 4096]),
)
def test_any_text_survives_wherever_blocks_end(read, monkeypatch, texts, separator, line_end, encoding, block_bytes):
    monkeypatch.setattr(packing, "CHUNK_BYTES", block_bytes)
    monkeypatch.setattr("stackkit.intake.reading.csv_file.SEARCHED_LINES", 1)
    rows = [HEADER.strip().split(","), *([1, each, AT, 1, "EIRE"] for each in texts)]
    content = "".join(written([row], delimiter=separator).removesuffix("\r\n") + line_end for row in rows)
    found = read(content.encode(encoding), replace(LAYOUT, encoding=encoding))
    assert [row[1] for row in found] == [unicodedata.normalize("NFC", each) or None for each in texts]


@seeded
@given(words=st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cn", "Co"]), min_size=1))
def test_utf_8_is_never_taken_for_another_encoding(read, words):
    content = HEADER + written([[1, words, AT, 1, "EIRE"]])
    assert read(content, LAYOUT)[0][1] == unicodedata.normalize("NFC", words)


def test_file_may_end_in_an_empty_value_without_a_line_end(read):
    layout = Layout([Column("A", "a"), Column("B", "b", "integer", required=False)])
    assert read("A,B\ny,1\nz,", layout) == [("y", 1), ("z", None)]


def test_year_that_is_cut_in_half_is_not_a_short_year(refusal):
    layout = Layout([Column("A", "a"), Column("B", "b", "date")])
    assert "cut off" in refusal("A,B\ny,1/27/2011\nz,1/28/20", layout).problem


def test_header_alone_is_no_rows_but_has_a_schema(read, tmp_path):
    assert read(HEADER.strip(), LAYOUT) == []
    [batch] = read_batches(tmp_path / "download", LAYOUT, AT, AT)
    assert batch.schema.names == LAYOUT.names


BROKEN = {
    "missing column": (CLEAN.replace("UnitPrice", "Cost"), 1, "UnitPrice", "lacks"),
    "repeated column": (resaved(lambda row: [*row, row[3]]), 1, "UnitPrice", "more than once"),
    "no header": (ROW, 1, "InvoiceNo, Description, InvoiceDate, UnitPrice, Country", "No header"),
    "row above the header": (ROW + CLEAN, 1, None, "Move the header up"),
    "short row": (CLEAN + "4,MUG,2010-12", 5, "UnitPrice", "cut off"),
    "long row": (CLEAN + ROW.replace("2.55", "2,55"), 5, None, "in quotes"),
    "cut in the last value": (CLEAN + ROW[:-5], 5, "Country", "cut off"),
    "cut before the last value": (CLEAN + ROW.removesuffix("United Kingdom\n"), 5, "Country", "cut off"),
    "cut in quotes": (CLEAN + ROW.replace("United Kingdom\n", '"Spa'), 5, None, "cut off"),
    "quote that swallows a row": (
        HEADER + ROW.replace("MUG", '"A') + ROW.replace("MUG", '7" B'),
        2,
        None,
        "quot",
    ),
    "whole row in one cell": (CLEAN + written([[ROW.replace("MUG", '"A, B"').strip()]]), 5, None, "in one cell"),
    "comma that shifts a row": (
        HEADER + ROW * 2 + ROW.replace("United Kingdom", "Korea, South,"),
        4,
        None,
        "in quotes",
    ),
    "percentage for an amount": (CLEAN.replace("UnitPrice", "Unit Price (%)"), 1, "UnitPrice", "4 has a similar"),
    "NUL": (CLEAN.replace("MUG", "MUG\0"), 2, "Description", "NUL"),
    "another day": (CLEAN + ROW.replace("12-01", "12-02"), 5, "InvoiceDate", "outside"),
    "zero bytes": (b"", None, None, "empty"),
    "gzip of nothing": (gzip.compress(b""), None, None, "empty"),
    "empty lines": ("\n \n", None, None, "empty"),
    "cut-off gzip": (gzip.compress(CLEAN.encode())[:-4], None, None, "cut off"),
    "cut-off zip": (zipped({"a.csv": CLEAN})[:-30], None, None, "cut off"),
    "damaged zip": (zipped({"a.csv": CLEAN}, zipfile.ZIP_STORED).replace(b"2.55", b"3.55"), None, None, "damaged"),
    "zip that lost bytes": (zipped({"a.csv": CLEAN}, zipfile.ZIP_STORED).replace(b"MUG", b""), None, None, "damaged"),
    "zip of two files": (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), None, None, "holds 2 files"),
    "zip in gzip": (gzip.compress(zipped({"a.csv": CLEAN})), None, None, "packed twice"),
    "old workbook": (b"\xd0\xcf\x11\xe0....", None, None, ".xls"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_refuses_with_place_and_cause(refusal, fault):
    content, line, column, cause = BROKEN[fault]
    refused = refusal(content, LAYOUT)
    assert (refused.line, refused.column) == (line, column)
    assert cause in refused.problem


@pytest.mark.parametrize("fault", BROKEN)
def test_a5_message_holds_nothing_of_a_row(refusal, fault):
    assert not re.search(r"MUG|United|Korea|2\.55|08:26", str(refusal(BROKEN[fault][0], LAYOUT)))


def test_f10_thirty_thousand_columns(read):
    assert read(resaved(lambda row: [*row, *["x"] * 30_000]), LAYOUT) == ROWS


def test_backslashes_are_only_escapes_in_a_file_that_needs_them(read):
    layout = Layout([Column("A", "a"), Column("B", "b")])
    assert read('A,B\n"C:\\new\\",\\\\host\n', layout) == [("C:\\new\\", "\\\\host")]
    assert read('A,B\n"7\\"",C:\\new\n"a\\\\b",x\n', layout) == [('7"', "C:\\new"), ("a\\b", "x")]
    assert read("A,B\nx\\, y,z\n", replace(layout, quoting="backslash")) == [("x, y", "z")]


def test_inch_marks_do_not_swallow_the_rows_between_them(read, refusal):
    layout = Layout([Column("Part", "part"), Column("Count", "count", "integer")])
    content = 'Part\tCount\n"A bolt\t1\nNut\t2\nPipe 3"\t4\n'
    assert "declare the source's quoting" in refusal(content, layout).problem
    assert read(content, replace(layout, quoting="none")) == [('"A bolt', 1), ("Nut", 2), ('Pipe 3"', 4)]
    assert len(read(content, replace(layout, quoting="double"))) == 1
    assert read('Part,Count\n"Bolt, long\nsteel",1\n', layout) == [("Bolt, long\nsteel", 1)]


@pytest.mark.parametrize("separator", "^~] \x01")
def test_declared_separator(read, refusal, separator):
    assert "separator" in refusal(resaved(delimiter=separator), LAYOUT).problem
    assert read(resaved(delimiter=separator), replace(LAYOUT, separator=separator)) == ROWS


def test_separator_after_the_only_column_is_no_part_of_it(read):
    assert read("Item;\nMug;\n", Layout([Column("Item", "item")])) == [("Mug",)]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_numbers_are_an_editors_far_into_a_file(refusal, monkeypatch, line_end):
    monkeypatch.setattr(packing, "CHUNK_BYTES", 1000)
    top = "Title\n\n" + HEADER + (ROW.replace("MUG", '"A\nB"') + "\n") * 200 + ROW * 200
    content = (top + ROW.replace("2.55", "n/a") + ROW * 200).replace("\n", line_end)
    assert refusal(content, LAYOUT).with_value().startswith("sent.csv, line 804, column UnitPrice, value 'n/a': ")
    content = (HEADER + (ROW + "\n,,,,\n") * 200 + ROW.replace("2.55", "n/a") + ROW * 200).replace("\n", line_end)
    assert refusal(content, LAYOUT).line == 602


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda content: zipped({"a.csv": content})])
def test_size_limit_counts_unpacked_bytes(read, refusal, monkeypatch, pack):
    content = (HEADER + ROW * 100).encode()
    monkeypatch.setenv("INTAKE_MAX_BYTES", str(len(content)))
    assert len(read(pack(content), LAYOUT)) == 100
    assert "INTAKE_MAX_BYTES" in refusal(pack(content + b"\n"), LAYOUT).problem


def test_line_limit(read, refusal):
    assert len(read(HEADER + ROW.replace("MUG", "x" * 1_000_000) + "\n", LAYOUT)[0][1]) == 1_000_000
    for value in ("x" * 1_100_000, '"' + "x\n" * 550_000 + '"'):
        refused = refusal(HEADER + ROW + ROW.replace("MUG", value), LAYOUT)
        assert refused.line == 3
        assert "INTAKE_MAX_LINE_BYTES" in refused.problem
        assert len(refused.with_value()) < 500


def test_limit_that_is_no_number_names_the_setting(read, monkeypatch):
    monkeypatch.setenv("INTAKE_MAX_BYTES", "2GB")
    with pytest.raises(ValueError, match="INTAKE_MAX_BYTES is '2GB'"):
        read(CLEAN, LAYOUT)


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda: Column("A", "a", "float"), "Use one of"),
        (lambda: Layout([Column("A b", "a"), Column("ab", "b")]), "twice"),
        (lambda: Layout([Column("A", "a")], period_column="a"), "timestamp or date"),
        (lambda: replace(LAYOUT, encoding="rot13"), "be an encoding"),
        (lambda: replace(LAYOUT, nulls="NULL"), "a list"),
        (lambda: replace(LAYOUT, separator="||"), "one ASCII sign"),
        (lambda: replace(LAYOUT, quoting="single"), "one of"),
        (lambda: replace(LAYOUT, date_format="DD/MM/YYYY"), "strptime"),
        (lambda: replace(LAYOUT, date_format="%d.%m."), "with year"),
        (lambda: replace(LAYOUT, timezone="Paris"), "Europe/Paris"),
        (lambda: replace(LAYOUT, footer=1), "the words"),
        (lambda: replace(LAYOUT, footer=""), "the words"),
    ],
)
def test_mistaken_declarations_fail_at_once(declare, cause):
    with pytest.raises(ValueError, match=cause):
        declare()


def test_declaring_a_layout_imports_no_pyarrow():
    code = "import sys, stackkit.intake.reading; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(stackkit.__file__).parents[1]).returncode == 0
