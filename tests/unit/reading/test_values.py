"""Single values: what each spelling means, and which are refused."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from stackkit.intake.reading import Column, Layout
from stackkit.intake.reading.numbers import Numbers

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
        ("identifier", ["007", "84E5", "MAR-10", "BANK CHARGES"], ["007", "84E5", "MAR-10", "BANK CHARGES"]),
        ("identifier", ['=""0042""', "'0042"], ["0042"] * 2),
        ("text", ['=""0042""', "=1+1"], ["0042", "=1+1"]),
        ("decimal", [" $2,400.10 ", " $-   ", "($7.00)", "$ (7.00)", "-$7", "$-7"], ["2400.1", 0, -7, -7, -7, -7]),
        ("decimal", ["7,20\u00a0€", "-1.400,00 €", " -   "], ["7.2", -1400, 0]),
        ("decimal", ["EUR 7.20", "3 EUR"], ["7.2", 3]),
        ("decimal", ["₹12,34,567.50", "\uff11\uff12"], ["1234567.5", 12]),
        ("date", ["4/6/2012", "4/30/2012"], [date(2012, 4, 6), date(2012, 4, 30)]),
        ("date", ["09-Feb-14", "Sept 2nd, 1999", "2 September 99"], [date(2014, 2, 9), *[date(1999, 9, 2)] * 2]),
        ("date", ["31.01.11", "01.02.11"], [date(2011, 1, 31), date(2011, 2, 1)]),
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
        ("integer", ["1.000"], "decimal_mark"),
        ("integer", ["9223372036854775808"], "too large"),
        ("decimal", ["1,234"], "decimal_mark"),
        ("decimal", ["1.234"], "decimal_mark"),
        ("decimal", ["2.55", "2,55"], "decimal point"),
        ("decimal", ["0." + "1" * 19], "rounded"),
        ("decimal", ["1e99"], "digits"),
        *[
            ("decimal", [bad], "not a number")
            for bad in ["inf", "50¢", "2 kg", "3k", "1€50", "5 CR", "1_0", "1,23,4", "-", "(-1)", "5%", "2²", "$"]
        ],
        ("date", ["01/02/2010"], "day first or month first"),
        ("date", ["9-Feb-55"], "date_format"),
        ("date", ["40513"], "not a date"),
        ("decimal", ["NaN"], "stands for no value"),
        ("decimal", ["$2.50", "€2.50"], "two currencies"),
        ("identifier", ["NULL"], "declare the source's nulls"),
        *[("identifier", [grouped], "as an amount") for grouped in ["40 125", "40\u202f125", "40'125", "$40.00"]],
        ("identifier", ["3-Mar"], "as a date"),
        ("identifier", ["#REF!"], "as an error"),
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
    assert read(*one_column("decimal", "1.250", "12.000", separator=","))[1] == (12,)
    assert read(*one_column("decimal", "2.5", "1.125", "3", separator=","))[1] == (Decimal("1.125"),)
    assert read(*one_column("decimal", "1.234", "1.000,5", separator=","))[0] == (1234,)
    assert "can be" in refusal(*one_column("decimal", "1,234", separator=",")).problem


@pytest.mark.parametrize(
    ("separator", "values", "cause"),
    [
        (",", ["45,000", "3,175", "9,95"], "two conventions"),
        (";", ["9,95", "45,000"], "two conventions"),
        (",", ["9.95", "45.000"], "two conventions"),
        (",", ["800", "3.175"], "1,000 or more"),
    ],
)
def test_one_value_does_not_turn_thousands_into_fractions(read, refusal, monkeypatch, separator, values, cause):
    monkeypatch.setattr("stackkit.intake.reading.packing.CHUNK_BYTES", 32)
    monkeypatch.setattr("stackkit.intake.reading.csv_file.SEARCHED_LINES", 1)
    assert cause in refusal(*one_column("decimal", *[values[0]] * 9, *values[1:], separator=separator)).problem


@pytest.mark.parametrize("kind", ["identifier", "integer", "decimal", "timestamp", "date"])
def test_spellings_of_no_value(read, kind):
    spellings = ["NA", "n/a", "NULL", "\\N", "#N/A", "NaN", "None", " (null) "]
    assert read(*one_column(kind, *spellings, required=False)) == [(None,)] * len(spellings)


def test_declared_nulls_replace_the_usual_ones_in_every_kind(read):
    assert read(*one_column("identifier", "NA", "0", required=False, nulls=["0"])) == [("NA",), (None,)]
    assert read(*one_column("identifier", "NA", nulls=[])) == [("NA",)]
    assert read(*one_column("text", "\\N", "NULL", required=False, nulls=["\\N"])) == [(None,), ("NULL",)]
    assert read(*one_column("decimal", "-", "-999", required=False, nulls=["-", "-999"])) == [(None,)] * 2


def test_date_far_below_settles_day_and_month(read, monkeypatch):
    monkeypatch.setattr("stackkit.intake.reading.packing.CHUNK_BYTES", 100)
    assert read(*one_column("date", *["4/6/2012"] * 200, "30/6/2012"))[0] == (date(2012, 6, 4),)


def test_declared_date_format_is_the_only_one(read, refusal):
    assert read(*one_column("date", "04062012", date_format="%d%m%Y")) == [(date(2012, 6, 4),)]
    [(moment,)] = read(*one_column("timestamp", "04062012 9:30 PM", date_format="%d%m%Y"))
    assert moment == datetime(2012, 6, 4, 21, 30, tzinfo=UTC)
    assert "date_format" in refusal(*one_column("date", "4 June 2012", date_format="%d%m%Y")).problem


def test_declared_time_zone_is_that_of_times_without_an_offset(read):
    file = one_column("timestamp", "2010-11-30 21:00", "2010-12-01 02:00Z", period_column="value", timezone="EST")
    assert read(*file) == [(datetime(2010, 12, 1, 2, tzinfo=UTC),)] * 2


@pytest.mark.parametrize("value", ["1900-01-01 00:00:00", "9999-12-30 23:59:59"])
def test_placeholder_times_keep_their_wall_clock(read, value):
    [(moment,)] = read(*one_column("timestamp", value), start=datetime(2010, 12, 1, tzinfo=ZoneInfo("Europe/Paris")))
    assert moment.replace(tzinfo=None) == datetime.fromisoformat(value)


@pytest.mark.parametrize("day", [datetime(2011, 10, 30, tzinfo=LONDON), datetime(2011, 3, 27, tzinfo=LONDON)])
def test_instant_is_not_guessed_when_the_clocks_change(refusal, day):
    file = one_column("timestamp", f"{day.date()} 01:30", period_column="value")
    assert "twice or never" in refusal(*file, start=day).problem


def test_number_far_below_settles_the_decimal_mark(read, monkeypatch):
    monkeypatch.setattr("stackkit.intake.reading.packing.CHUNK_BYTES", 100)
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
        ("20101201202600", "20:26"),
        ("20101201 20:26:00", "20:26"),
        ("20101201_2026", "20:26"),
        ("2010-12-01T20:26:00.7654321Z", "20:26:00.765432"),
        ("Wed, 01 Dec 2010 21:26:00 +0100", "20:26"),
        ("Wed Dec  1 20:26:00 2010", "20:26"),
        ("01DEC2010:20:26:00", "20:26"),
        ("2010年12月1日 20:26", "20:26"),
        ("1291235160", "20:26"),
        ("1291235160250", "20:26:00.25"),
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


def test_once_a_price_has_shown_the_decimal_mark_only_odd_ones_are_read_one_by_one(read, monkeypatch):
    seen, decimal = [], Numbers.decimal
    monkeypatch.setattr(
        Numbers, "decimal", lambda self, value, *rest: seen.append(value) or decimal(self, value, *rest)
    )
    prices = [f"{number}.25" for number in range(50)]
    rows = read(*one_column("decimal", *prices, "$7.50"))
    assert [value for (value,) in rows] == [*map(Decimal, prices), Decimal("7.5")]
    assert seen == ["0.25", "$7.50"]
