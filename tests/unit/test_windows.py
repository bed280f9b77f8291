"""What a window reads, and who reads a period, against dates counted by hand."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackkit.links import windows
from stackkit.links.matching import Span, reader_span, upstream_periods, upstream_span
from stackkit.periods import INSTANT, Cadence
from support.calendars import DAY, HOUR, seeded, utc, zone_and_day

DAILY, HOURLY, MONTHLY = Cadence("0 0 * * *"), Cadence("0 * * * *"), Cadence("0 0 1 * *")
WEEKLY, WEEKDAYS = Cadence("0 0 * * 1"), Cadence("0 0 * * 1-5")
NONE = timedelta()


def of(cadence, day):
    return cadence.period_of_day(date.fromisoformat(day))


def ends(cadence, periods):
    labels = [cadence.label(period) for period in periods]
    return labels[0], labels[-1], len(labels)


@pytest.mark.parametrize(
    ("own", "day", "upstream", "offset", "window", "expected"),
    [
        (DAILY, "2024-05-15", DAILY, NONE, 7 * DAY, ("2024-05-09", "2024-05-15", 7)),
        (DAILY, "2024-05-15", DAILY, NONE, DAY, ("2024-05-15", "2024-05-15", 1)),
        (DAILY, "2024-05-15", DAILY, -DAY, 7 * DAY, ("2024-05-08", "2024-05-14", 7)),
        (DAILY, "2024-05-15", DAILY, NONE, "week", ("2024-05-13", "2024-05-15", 3)),
        (DAILY, "2024-05-15", DAILY, NONE, "month", ("2024-05-01", "2024-05-15", 15)),
        (DAILY, "2024-05-01", DAILY, NONE, "month", ("2024-05-01", "2024-05-01", 1)),
        (DAILY, "2024-05-01", DAILY, -DAY, "month", ("2024-04-01", "2024-04-30", 30)),
        (DAILY, "2024-06-30", DAILY, NONE, "quarter", ("2024-04-01", "2024-06-30", 91)),
        (DAILY, "2024-12-31", DAILY, NONE, "year", ("2024-01-01", "2024-12-31", 366)),
        (MONTHLY, "2024-02-01", DAILY, NONE, None, ("2024-02-01", "2024-02-29", 29)),
        (MONTHLY, "2024-02-01", DAILY, NONE, "year", ("2024-01-01", "2024-02-29", 60)),
        (MONTHLY, "2024-05-01", MONTHLY, NONE, "quarter", ("2024-04-01", "2024-05-01", 2)),
        (DAILY, "2024-05-15", HOURLY, NONE, 2 * DAY, ("2024-05-14 00:00", "2024-05-15 23:00", 48)),
        (HOURLY, "2024-05-15", HOURLY, NONE, 3 * HOUR, ("2024-05-15 21:00", "2024-05-15 23:00", 3)),
        (HOURLY, "2024-05-15", HOURLY, NONE, "week", ("2024-05-13 00:00", "2024-05-15 23:00", 72)),
        (HOURLY, "2024-05-15", DAILY, -DAY, 3 * DAY, ("2024-05-12", "2024-05-14", 3)),
        (DAILY, "2024-05-15", WEEKLY, NONE, 7 * DAY, ("2024-05-06", "2024-05-13", 2)),
        # Friday 31 May runs until Sunday 2 June.
        (WEEKDAYS, "2024-05-31", DAILY, NONE, 7 * DAY, ("2024-05-27", "2024-06-02", 7)),
        (WEEKDAYS, "2024-05-31", DAILY, NONE, "month", ("2024-05-01", "2024-06-02", 33)),
        (DAILY, "2024-06-04", WEEKDAYS, NONE, "month", ("2024-05-31", "2024-06-04", 3)),
    ],
)
def test_d1_what_a_window_reads(own, day, upstream, offset, window, expected):
    assert ends(upstream, upstream_periods(own, of(own, day), upstream, offset, window)) == expected


@seeded
@given(zone_and_day, st.integers(1, 40))
def test_a_window_of_days_counts_days_of_the_calendar(place, days):
    zone, day = place
    own, upstream = Cadence("30 2 * * *", zone), Cadence("0 0 * * *", zone)
    read = upstream_periods(own, own.period_of_day(day), upstream, window=days * DAY)
    assert [period.day for period in read] == [day - back * DAY for back in reversed(range(days))]


def test_all_history_has_no_beginning():
    span = upstream_span(DAILY, of(DAILY, "2024-05-15"), DAILY, window="all")
    assert span == Span(None, utc("2024-05-16"))
    assert of(DAILY, "1999-01-01") in span
    assert of(DAILY, "2024-05-16") not in span
    assert ends(DAILY, span.periods(DAILY, since=utc("2024-05-01"))) == ("2024-05-01", "2024-05-15", 15)
    with pytest.raises(ValueError, match="no bound"):
        span.periods(DAILY)


@pytest.mark.parametrize(
    ("own", "window", "expected"),
    [
        (DAILY, 7 * DAY, ("2026-01-28", "2026-02-03", 7)),
        (MONTHLY, None, ("2026-01-01", "2026-01-01", 1)),
        (DAILY, "all", ("2026-01-28", "2026-02-28", 32)),
        (DAILY, "month", ("2026-01-28", "2026-01-31", 4)),
    ],
)
def test_d1_who_reads_28_january(own, window, expected):
    span = reader_span(own, of(DAILY, "2026-01-28"), DAILY, window=window)
    assert ends(own, span.periods(own, until=utc("2026-03-01"))) == expected


def test_a_period_may_have_no_reader():
    span = reader_span(MONTHLY, of(DAILY, "2026-01-10"), DAILY, window=7 * DAY)
    assert list(span.periods(MONTHLY)) == []


CRONS = st.sampled_from(["0 */6 * * *", "30 9-11 * * *", "0 0 * * *", "30 2 * * 1-5", "0 0 * * 1", "0 0 1 * *"])


@pytest.mark.slow
@seeded
@given(
    zone_and_day,
    st.tuples(CRONS, st.booleans()),
    st.tuples(CRONS, st.booleans()),
    st.sampled_from([NONE, -DAY, -INSTANT, -30 * HOUR, 2 * DAY]),
    st.sampled_from([None, 5 * HOUR, 7 * DAY, "week", "month", "all"]),
)
def test_readers_are_exactly_the_periods_that_read(place, own, upstream, offset, window):
    zone, day = place
    own, upstream = (Cadence(cron, zone, style) for cron, style in (own, upstream))
    period = upstream.period_of_day(day)
    readers = reader_span(own, period, upstream, offset, window)
    for each in own.periods_of_days(day - 35 * DAY, day + 65 * DAY):
        assert (each in readers) == (period in upstream_span(own, each, upstream, offset, window))


@pytest.mark.parametrize("style", [True, False])
@pytest.mark.parametrize("cron", ["0 0 * * *", "30 2 * * 1-5", "0 0 * * 1", "0 0 1 * *"])
@pytest.mark.parametrize("offset", [-DAY, -INSTANT])
def test_d2_the_day_before_on_its_own_schedule_is_the_period_before(cron, style, offset):
    own = Cadence(cron, "America/Chicago", style)
    for period in own.periods_of_days(date(2026, 3, 1), date(2026, 3, 17)):
        assert upstream_periods(own, period, own, offset) == (own.previous(period),)


@pytest.mark.parametrize(
    ("window", "words"),
    [
        (7 * DAY, "7 days"),
        (HOUR, "1 hour"),
        (36 * HOUR, "36 hours"),
        ("month", "the month to date"),
        ("all", "all history"),
    ],
)
def test_a_window_is_stored_and_described(window, words):
    assert windows.decode(windows.encode(window)) == window
    assert windows.describe(window) == words


@pytest.mark.parametrize("window", [7, "months", "", NONE, -DAY])
def test_what_is_not_a_window_is_refused(window):
    with pytest.raises(ValueError, match="window"):
        windows.encode(window)
