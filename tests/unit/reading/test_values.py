"""Single values: what each spelling means, and which are refused."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from stackkit.intake.reading import Column, Layout

LONDON = ZoneInfo("Europe/London")


def one_column(kind, *values, separator=";", required=True, **options):
    lines = [f'x{separator}"{value}"\n' for value in ("Value", *values)]
    return "".join(lines), Layout([Column("Value", "value", kind, required)], **options)


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("text", ["NA", "NULL", "\\N", " A  B ", "007.0"], ["NA", "NULL", "\\N", " A  B ", "007.0"]),
        ("text", ["e\u0301"], ["é"]),
        ("identifier", ["17850.0", "17850,00", " 17850 "], ["17850"] * 3),
        ("identifier", ["007", "84E5", "NA", "BANK CHARGES"], ["007", "84E5", "NA", "BANK CHARGES"]),
        ("integer", ["12.0", "+3", "(4)", "5-", "\u22126", "1,200"], [12, 3, -4, -5, -6, 1200]),
        (
            "decimal",
            ["0.001", "-11062.06", "2.55e0", "1E-3", ".5"],
            ["0.001", "-11062.06", "2.55", "0.001", ".5"],
        ),
        ("decimal", ["2.5499999999999998"], ["2.5499999999999998"]),
        ("decimal", ["1.234", "1,234", "2.55"], ["1.234", "1234", "2.55"]),
        ("decimal", ["1.234", "1,234", "2,55"], ["1234", "1.234", "2.55"]),
        ("decimal", ["1.234,5", "1 234,5", "1'234,5"], ["1234.5"] * 3),
        ("date", ["31/01/2010", "01/02/2010"], [date(2010, 1, 31), date(2010, 2, 1)]),
    ],
)
def test_reads(read, kind, values, expected):
    expected = map(Decimal, expected) if kind == "decimal" else expected
    assert read(*one_column(kind, *values)) == [(value,) for value in expected]


@pytest.mark.parametrize(
    ("kind", "values", "cause"),
    [
        ("text", ["  "], "missing"),
        ("identifier", ["5.36E+05"], "scientific"),
        ("identifier", ["5E+11"], "scientific"),
        ("identifier", ["17.000"], "as an amount"),
        ("identifier", ["17,850"], "as an amount"),
        ("integer", ["1.5"], "whole"),
        ("integer", ["1.000"], "can be 1.000 or 1000"),
        ("integer", ["9223372036854775808"], "too large"),
        ("decimal", ["1,234"], "can be 1234 or 1.234"),
        ("decimal", ["1.234"], "can be 1.234 or 1234"),
        ("decimal", ["2.55", "2,55"], "decimal point"),
        ("decimal", ["0." + "1" * 19], "rounded"),
        ("decimal", ["1e99"], "digits"),
        *[
            ("decimal", [bad], "not a number")
            for bad in ["NaN", "inf", "£2", "1_0", "1,23,4", "-", "(-1)", "5%", "\uff11"]
        ],
        ("date", ["01/02/2010"], "can be 2010-01-02 or 2010-02-01"),
        ("date", ["31/01/10"], "not a date"),
        ("date", ["2010-12-01 08:26:00"], "time would be lost"),
        ("timestamp", ["0001-01-01 00:00:00+05:00"], "out of range"),
    ],
)
def test_refuses(refusal, kind, values, cause):
    refused = refusal(*one_column(kind, *values))
    assert (refused.line, refused.column, refused.value) == (len(values) + 1, "Value", values[-1])
    assert cause in refused.problem


@pytest.mark.parametrize("kind", ["text", "identifier", "integer", "decimal", "timestamp", "date"])
def test_empty_optional_value_is_null(read, kind):
    assert read(*one_column(kind, "", required=False)) == [(None,)]


def test_comma_separated_file_has_decimal_points_unless_it_shows_otherwise(read, refusal):
    assert read(*one_column("decimal", "1.234", separator=",")) == [(Decimal("1.234"),)]
    assert read(*one_column("decimal", "1.234", "2,5", separator=","))[0] == (1234,)
    assert "can be" in refusal(*one_column("decimal", "1,234", separator=",")).problem


def test_number_far_below_settles_the_decimal_mark(read, monkeypatch):
    monkeypatch.setattr("stackkit.intake.reading.text.BLOCK_BYTES", 100)
    assert read(*one_column("decimal", "1.234", *["1"] * 500, "2,5"))[0] == (1234,)


def test_layout_settles_what_the_file_does_not(read):
    assert read(*one_column("decimal", "1,234", decimal_mark=",")) == [(Decimal("1.234"),)]
    assert read(*one_column("date", "01/02/2010", day_first=False)) == [(date(2010, 1, 2),)]


@pytest.mark.parametrize(
    ("value", "clock"),
    [
        ("2010-12-01T20:26:00", "20:26"),
        ("2010-12-01 20:26:00.1230000", "20:26:00.123"),
        ("2010-12-02T01:26:00+05:00", "20:26"),
        ("2010-12-01 20:26:00 UTC", "20:26"),
        ("2010/12/01 20:26", "20:26"),
        ("01/12/2010 20:26", "20:26"),
        ("12/1/2010 8:26", "08:26"),
        ("12/1/10 8:26 PM", "20:26"),
        ("12/1/10 12:05:09 am", "00:05:09"),
        ("12/1/10 12:05\u202fPM", "12:05"),
        ("01.12.10, 20:26", "20:26"),
        ("1-DEC-10 20:26", "20:26"),
        ("December 1, 2010 8:26 p.m.", "20:26"),
        ("40513.35138889", "08:26"),
        ("20101201", "00:00"),
    ],
)
def test_spellings_of_a_time_on_the_files_day(read, value, clock):
    expected = datetime.fromisoformat(f"2010-12-01 {clock}Z")
    assert read(*one_column("timestamp", value, period_column="value")) == [(expected,)]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["2010-12-02 00:00:00"], "outside"),
        (["2010-01-12 08:00:00"], "outside"),
        (["02/12/2010 08:00"], "outside"),
        (["01/12/2010 08:00", "12/01/2010 08:00"], "day first"),
        (["08:26"], "not a date"),
        (["1 Dec 08:26"], "not a date"),
        (["2010-12-01 13:00 AM"], "not a date"),
        (["2010-12-01 08:00 CST"], "not a date"),
        (["2010-12-01 08:2"], "not a date"),
        (["2010-12-01 25:00:00"], "not a date"),
    ],
)
def test_refused_times(refusal, values, cause):
    refused = refusal(*one_column("timestamp", *values, period_column="value"))
    assert refused.value == values[-1]
    assert cause in refused.problem


def test_period_column_settles_day_and_month_for_the_others(read):
    layout = Layout([Column("Due", "due", "date"), Column("Day", "day", "date")], period_column="day")
    assert read("Due,Day\n02/03/2011,12/01/2010\n", layout) == [(date(2011, 2, 3), date(2010, 12, 1))]


def test_times_are_wall_clock_time_in_the_periods_zone(read):
    file = one_column("timestamp", "2011-06-01 00:30:00", period_column="value")
    assert read(*file, start=datetime(2011, 6, 1, tzinfo=LONDON)) == [(datetime(2011, 5, 31, 23, 30, tzinfo=UTC),)]


@pytest.mark.parametrize("hour", [0, 1])
def test_hourly_period_settles_the_hour_that_comes_twice(read, refusal, hour):
    start = datetime(2011, 10, 30, hour, tzinfo=UTC)
    period = {"start": start.astimezone(LONDON), "end": (start + timedelta(hours=1)).astimezone(LONDON)}
    [(moment,)] = read(*one_column("timestamp", "2011-10-30 01:30:00", period_column="value"), **period)
    assert moment.astimezone(UTC) == start + timedelta(minutes=30)
    later = one_column("timestamp", "2011-10-30 02:00:00", period_column="value")
    assert "outside" in refusal(*later, **period).problem
