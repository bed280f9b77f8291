"""`copy_file` against real Postgres."""

import csv
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import psycopg
import pytest

from stackkit.intake.reading import Column, Layout, RefusedFile, copy_file

START = datetime(2011, 6, 1, tzinfo=ZoneInfo("Europe/London"))
TEXT = Column("Text", "text", required=False)


@pytest.fixture
def cursor(warehouse):
    with psycopg.connect(warehouse) as connection:
        yield connection.cursor()


@pytest.fixture
def copy(cursor, tmp_path):
    def copy(columns, rows, table="t", **options):
        path = tmp_path / "sent.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["Extra", *(c.header for c in columns)], *(["x", *row] for row in rows)])
        return copy_file(cursor, table, path, Layout(columns), START, START + timedelta(days=1), **options)

    return copy


def test_text_stays_text(cursor, copy):
    texts = [
        "\\N",
        "\\.",
        "a\n\\.\nb",
        "a\r\nb",
        "\t",
        'x\\"',
        "'); DROP TABLE t; --",
        "%s {}",
        " £ ",
        "NULL",
    ]
    cursor.execute("CREATE TABLE t (n serial, text text, day date, note text, nothing int)")
    constants = {"day": date(2011, 6, 1), "note": "a\t\\b", "nothing": None}
    assert copy([TEXT], [[text] for text in [*texts, ""]], constants=constants) == len(texts) + 1
    rows = cursor.execute("SELECT text, day, note, nothing FROM t ORDER BY n").fetchall()
    assert rows == [(text, *constants.values()) for text in [*texts, None]]


def test_names_are_quoted(cursor, copy):
    cursor.execute('CREATE SCHEMA "My"; CREATE TABLE "My"."a""; b" ("select %s" text)')
    assert copy([Column("Text", "select %s")], [["x"]], table='My.a"; b') == 1


def test_amounts_and_times_arrive_exactly(cursor, copy):
    cursor.execute("CREATE TABLE t (price numeric, wall timestamp, moment timestamptz, none int)")
    columns = [
        Column("Price", "price", "decimal"),
        Column("Wall", "wall", "timestamp"),
        Column("Moment", "moment", "timestamp"),
        Column("None", "none", "integer", required=False),
    ]
    copy(columns, [["-0,001", "2011-06-01 08:26:00", "2011-06-01 08:26:00", ""]])
    assert cursor.execute("SELECT price::text, wall, moment, none FROM t").fetchall() == [
        ("-0.001", datetime(2011, 6, 1, 8, 26), datetime(2011, 6, 1, 7, 26, tzinfo=UTC), None)
    ]


def test_header_alone_adds_nothing(cursor, copy):
    cursor.execute("CREATE TABLE t (text text)")
    assert copy([TEXT], []) == 0


def test_amount_that_the_table_would_round_is_refused(cursor, copy):
    cursor.execute("CREATE TABLE t (price numeric(10, 2))")
    price = [Column("Price", "price", "decimal")]
    copy(price, [["2.550"]])
    assert cursor.execute("SELECT price FROM t").fetchall() == [(Decimal("2.55"),)]
    with pytest.raises(RefusedFile, match=r"line 3, column Price, value '0\.001': Only 2 decimal places"):
        copy(price, [["2.55"], ["0.001"]])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("many", "line 40004, column Count, value 'many': This is not a number"),
        ("3000000000", "line 40004, column Count, value '3000000000': The table t does not take"),
        ("-1", "line 40004: The table t does not take .*check constraint"),
    ],
)
def test_late_refusal_names_the_line_and_leaves_earlier_data(cursor, copy, bad, message):
    cursor.execute("CREATE TABLE t (text text, count int CHECK (count > 0)); INSERT INTO t VALUES ('earlier')")
    rows = [["two\nlines", 1], *[["a row long enough for two blocks", 1]] * 40_000, ["last", bad]]
    with pytest.raises(RefusedFile, match=message), cursor.connection.transaction():
        cursor.execute("DELETE FROM t")
        copy([TEXT, Column("Count", "count", "integer")], rows)
    assert cursor.execute("SELECT text FROM t").fetchall() == [("earlier",)]
