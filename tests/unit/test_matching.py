"""Which upstream runs a run waits for, against the standard library's calendar."""

from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stackkit.links.matching import upstream_periods
from stackkit.periods import Cadence
from support.calendars import CHANGES, DAY, HOUR, ZONES, daily_crons, instants_of, seeded, utc, zone_and_day

HOURLY, DAILY, WEEKLY, MONTHLY = "0 * * * *", "0 0 * * *", "0 0 * * 1", "0 0 1 * *"
COARSER_ON_FINER = [
    (HOURLY, "*/15 * * * *"),
    ("30 */6 * * *", HOURLY),
    (DAILY, HOURLY),
    ("30 2 * * *", "10 */2 * * *"),
    ("0 6 * * 1-5", "0 6,18 * * *"),
    (WEEKLY, "30 2 * * *"),
    (MONTHLY, DAILY),
]


def awaited(own, day, upstream, offset=timedelta()):
    return upstream_periods(own, own.period_of_day(day), upstream, offset)


def starts(own, logical_date, upstream, offset=timedelta()):
    found = upstream_periods(own, own.period_of_date(utc(logical_date)), upstream, offset)
    return [f"{period.start:%m-%d %H:%M}" for period in found]


def plain(cron):
    return Cadence(cron, runs_after_end=False)


@pytest.mark.slow
@seeded
@given(st.sampled_from(COARSER_ON_FINER), zone_and_day, st.booleans(), st.sampled_from([0, -1, -24, 30]))
def test_each_upstream_period_is_awaited_by_exactly_one_coarser_run(crons, place, after_end, hours):
    zone, day = place
    own, upstream = Cadence(crons[0], zone, after_end), Cadence(crons[1], zone)
    if upstream.once_a_day:
        hours -= hours % 24  # A part of a day would reach into one day more.
    reach = {MONTHLY: 35, WEEKLY: 8}.get(own.cron, 3 if own.once_a_day else 0) * DAY
    runs = list(own.periods_of_days(day - reach, day + reach))
    found = [each for run in runs for each in upstream_periods(own, run, upstream, hours * HOUR)]
    assert len(found) > len(runs) > 1
    assert found == list(upstream.periods_between(found[0].start, found[-1].end))


@seeded
@given(
    st.sampled_from([HOURLY, "45 * * * *", "*/20 9-17 * * *", "0 9-17 * * *", DAILY, "30 2 * * 1-5", WEEKLY]),
    zone_and_day,
    st.booleans(),
)
def test_on_the_same_schedule_a_run_awaits_its_own_period(cron, place, style):
    zone, day = place
    own = upstream = Cadence(cron, zone, style)
    for period in [own.period_of_day(day), *own.periods_of_days(day, day)]:
        assert upstream_periods(own, period, upstream) == (period,)


@seeded
@given(zone_and_day, st.sampled_from(ZONES), daily_crons, daily_crons, st.booleans(), st.integers(-8, 2))
def test_days_meet_by_date_at_any_time_of_day_and_in_any_zone(place, other, daily, upstream_daily, style, days):
    zone, day = place
    for own_zone, upstream_zone in ((zone, zone), (zone, other), (other, zone)):
        own, upstream = (
            Cadence(daily, own_zone, style),
            Cadence(upstream_daily, upstream_zone),
        )
        assert [period.day for period in awaited(own, day, upstream, days * DAY)] == [day + days * DAY]


@seeded
@given(zone_and_day, daily_crons, st.integers(-2, 0))
def test_a_day_awaits_the_hours_that_cover_it(place, daily, days):
    zone, day = place
    hours = awaited(Cadence(daily, zone), day, Cadence(HOURLY, zone), days * DAY)
    quarters = instants_of(zone, day + days * DAY)
    assert (hours[0].start, hours[-1].end) == (quarters[0], quarters[-1] + HOUR / 4)


@pytest.mark.parametrize("zone", [zone for zone in CHANGES if zone != "Australia/Lord_Howe"])
def test_a_day_has_23_24_or_25_hours(zone):
    forward, back = CHANGES[zone]
    days = (forward, forward + DAY, back)
    assert [len(awaited(Cadence(DAILY, zone), day, Cadence(HOURLY, zone))) for day in days] == [23, 24, 25]


def test_a_day_awaits_the_hours_of_another_zone_that_begin_in_it():
    hours = starts(Cadence(DAILY, "Asia/Kolkata"), "2024-05-15", Cadence(HOURLY))
    assert (len(hours), hours[0], hours[-1]) == (24, "05-14 19:00", "05-15 18:00")


@seeded
@given(zone_and_day, daily_crons)
def test_a_week_awaits_its_seven_days(place, daily):
    zone, day = place
    monday = day - day.weekday() * DAY
    days = awaited(Cadence(WEEKLY, zone), day, Cadence(daily, zone))
    assert [period.day for period in days] == [monday + index * DAY for index in range(7)]


@seeded
@given(zone_and_day, daily_crons, st.sampled_from([HOURLY, "0 6,18 * * *"]), st.integers(-1, 0))
def test_an_hour_awaits_the_day_that_it_is_on(place, daily, cron, days):
    zone, day = place
    own, upstream = Cadence(cron, zone), Cadence(daily, zone)
    runs = list(own.periods_of_days(day, day))
    found = {each.day for run in runs for each in upstream_periods(own, run, upstream, days * DAY)}
    assert found == {day + days * DAY}


@seeded
@given(zone_and_day)
def test_a_day_awaits_the_week_that_it_is_in(place):
    zone, day = place
    weeks = awaited(Cadence(DAILY, zone), day, Cadence("0 6 * * 1", zone))
    assert [week.day for week in weeks] == [day - day.weekday() * DAY]


def test_an_offset_in_hours_counts_from_midnight_also_after_a_clock_change():
    own, upstream = Cadence(DAILY, "Europe/Berlin"), Cadence(HOURLY, "Europe/Berlin")
    hours = awaited(own, date(2024, 4, 1), upstream, -6 * HOUR)
    assert [upstream.label(hours[index]) for index in (0, -1)] == ["2024-03-31 18:00", "2024-04-01 17:00"]


@pytest.mark.parametrize(
    ("own", "logical_date", "upstream", "expected"),
    [
        (Cadence("30 * * * *"), "2024-05-15 10:30", Cadence(HOURLY), ["05-15 10:00"]),
        (Cadence(HOURLY), "2024-05-15 10:00", Cadence("30 * * * *"), ["05-15 10:30"]),
        (Cadence("*/15 * * * *"), "2024-05-15 10:45", Cadence(HOURLY), ["05-15 10:00"]),
        (Cadence("0 0 * * 1-5"), "2024-05-17", Cadence(DAILY), ["05-17 00:00", "05-18 00:00", "05-19 00:00"]),
        # A plain schedule starts at its logical date: ds meets ds, and nothing later is awaited.
        (plain(DAILY), "2024-05-15", Cadence(DAILY), ["05-15 00:00"]),
        (Cadence(DAILY), "2024-05-15", plain("0 6 * * *"), ["05-15 06:00"]),
        (plain("0 0 * * 1-5"), "2024-05-17", plain(DAILY), ["05-17 00:00"]),
        (plain("0 9-17 * * *"), "2024-05-15 17:00", plain(HOURLY), ["05-15 17:00"]),
        (plain(DAILY), "2024-05-15", Cadence(HOURLY), [f"05-15 {hour:02}:00" for hour in range(24)]),
        # A plain week is the one that has just ended, and a day reads its latest run.
        (plain(WEEKLY), "2024-05-20", Cadence(WEEKLY), ["05-13 00:00"]),
        (Cadence(DAILY), "2024-05-22", plain(WEEKLY), ["05-13 00:00"]),
        # May begins on a Wednesday, and its first days are in a week of April.
        (
            Cadence(MONTHLY),
            "2024-05-01",
            Cadence(WEEKLY),
            [f"{day} 00:00" for day in ("04-29", "05-06", "05-13", "05-20", "05-27")],
        ),
        (plain(WEEKLY), "2024-05-20", Cadence(DAILY), [f"05-{day} 00:00" for day in range(13, 20)]),
    ],
)
def test_examples(own, logical_date, upstream, expected):
    assert starts(own, logical_date, upstream) == expected


def test_an_hour_can_await_the_hour_before():
    assert starts(Cadence(HOURLY), "2024-05-15 00:00", Cadence(HOURLY), -HOUR) == ["05-14 23:00"]
