"""`copy_file` against real Postgres."""

import csv
import traceback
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
    def copy(columns, rows, table="t", footer="", **options):
        path = tmp_path / "sent.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["Extra", *(c.header for c in columns)], *(["x", *row] for row in rows)])
            file.write(footer)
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
    with pytest.raises(RefusedFile, match=r"line 3, column Price: Only 2 decimal places"):
        copy(price, [["2.55"], ["0.001"]])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("many", "line 40004, column Count: This is not a number"),
        ("3000000000", "line 40004, column Count: The table t does not take"),
        ("-1", "line 40004: The table t does not take .*check violation"),
    ],
)
def test_late_refusal_names_the_line_and_leaves_earlier_data(cursor, copy, bad, message):
    cursor.execute("CREATE TABLE t (text text, count int CHECK (count > 0)); INSERT INTO t VALUES ('earlier')")
    rows = [["two\nlines", 1], *[["a row long enough for two blocks", 1]] * 40_000, ["last", bad]]
    with pytest.raises(RefusedFile, match=message), cursor.connection.transaction():
        cursor.execute("DELETE FROM t")
        copy([TEXT, Column("Count", "count", "integer")], rows)
    assert cursor.execute("SELECT text FROM t").fetchall() == [("earlier",)]


TRIGGER = """
CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {}; RETURN NEW; END $$;
CREATE TRIGGER object BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION object()"""


@pytest.mark.parametrize(
    ("table", "raised", "cause"),
    [
        ("(text text CONSTRAINT short CHECK (length(text) < 5))", RefusedFile, "line 2: .* constraint short"),
        ("(text text UNIQUE)", RefusedFile, "line 3: .*unique violation"),
        ("(text text, other int NOT NULL)", RefusedFile, "not null violation"),
        ("(text uuid)", RefusedFile, "line 2, column Text: .*invalid text representation"),
        ("(text text);" + TRIGGER.format("RAISE 'not %', NEW.text"), RefusedFile, "line 2: .*trigger"),
        ("(text text);" + TRIGGER.format("RAISE disk_full"), psycopg.errors.DiskFull, "disk_full"),
    ],
)
def test_a5_no_error_holds_the_row(cursor, copy, table, raised, cause):
    cursor.execute(f"CREATE TABLE t {table}")
    rows = [["ann@example.com"]] * 2
    with pytest.raises(raised, match=cause) as error:
        copy([TEXT], rows)
    assert rows[0][0] not in "".join(traceback.format_exception(error.value))


def test_lines_left_out_are_handed_back(cursor, copy):
    cursor.execute("CREATE TABLE t (text text)")
    left_out = []
    assert copy([TEXT], [["a"], ["b"]], left_out=left_out, footer="(2 rows)\n") == 2
    assert left_out == [4]


def test_hour_that_comes_twice_is_only_refused_where_the_instant_is_stored(cursor, copy):
    cursor.execute("CREATE TABLE t (wall timestamp, moment timestamptz)")
    assert copy([Column("At", "wall", "timestamp")], [["2011-10-30 01:30"]]) == 1
    assert copy([Column("At", "moment", "timestamp")], [["2011-10-30 01:30Z"]]) == 1
    with pytest.raises(RefusedFile, match="twice or never"):
        copy([Column("At", "moment", "timestamp")], [["2011-10-30 01:30"]])
