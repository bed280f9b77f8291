"""Periods, against Airflow's own timetables and the standard library's calendar."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise

import pendulum
import pytest
from airflow.sdk import DAG, Asset, AssetOrTimeSchedule, CronPartitionTimetable, CronTriggerTimetable, EventsTimetable
from airflow.serialization.encoders import coerce_to_core_timetable
from airflow.timetables.interval import CronDataIntervalTimetable
from dateutil.relativedelta import relativedelta
from hypothesis import given
from hypothesis import strategies as st

from stackkit.periods import INSTANT, Cadence, UnsupportedSchedule, cadence_of
from support.calendars import (
    CHANGE_DAYS,
    DAY,
    HOUR,
    MINUTE,
    daily_crons,
    instants_of,
    runs_of,
    seeded,
    ticks_of,
    utc,
    zone_and_day,
)

# Each with how far to look on both sides of a clock change.
CRONS = {
    **dict.fromkeys(["0 0 * * *", "30 0 * * *", "30 1 * * *", "15 2 * * *", "30 23 * * *"], 3 * DAY),
    **dict.fromkeys(["0 0 * * 0", "0 6 * * 1-5"], 9 * DAY),
    **dict.fromkeys(["0 * * * *", "45 * * * *", "*/30 * * * *", "0 */2 * * *"], 15 * HOUR),
    "0 * * * 1-5": 2 * DAY,
}


def timetable_of(schedule, zone="UTC"):
    return DAG("any", schedule=schedule, start_date=pendulum.datetime(2024, 1, 1, tz=zone)).timetable


@pytest.mark.parametrize("cron", CRONS)
def test_periods_lie_between_airflows_ticks_across_clock_changes(cron):
    for zone, day in CHANGE_DAYS:
        cadence, noon = Cadence(cron, zone), instants_of(zone, day)[48]
        reach = CRONS[cron]
        ticks = ticks_of(cron, zone, noon - reach, noon + reach)
        assert len(ticks) > 1
        for start, end in pairwise(ticks):
            for instant in (start, end - 20 * MINUTE, end - INSTANT):
                period = cadence.period_at(instant)
                assert (period.start, period.end) == (start, end), (zone, instant)


@seeded
@given(st.sampled_from([*CRONS, "0 0 1 * *"]), zone_and_day, st.integers(0, 1439))
def test_periods_tile_time(cron, place, minutes):
    zone, day = place
    cadence, instant = Cadence(cron, zone), instants_of(zone, day)[0] + minutes * MINUTE
    period = cadence.period_at(instant)
    assert period.start <= instant < period.end
    assert cadence.previous(period).end == period.start
    assert cadence.following(period) == cadence.period_at(period.end)
    assert cadence.previous(cadence.following(period)) == period


@seeded
@given(zone_and_day, daily_crons)
def test_a_daily_schedule_has_one_period_for_each_day(place, daily):
    zone, day = place
    periods = list(Cadence(daily, zone).periods_of_days(day - DAY, day + DAY))
    assert [period.day for period in periods] == [day - DAY, day, day + DAY]
    assert all(one.end == other.start for one, other in pairwise(periods))


@seeded
@given(zone_and_day, daily_crons)
def test_a_dated_run_is_for_its_date_at_any_hour(place, daily):
    zone, day = place
    cadence = Cadence(daily, zone)
    for instant in instants_of(zone, day, HOUR / 2):
        if instant.time() != time():
            assert cadence.period_of_run(instant, utc("2030-01-01")).day == day


@seeded
@given(zone_and_day)
def test_a_date_typed_without_a_time_is_that_date_in_every_zone(place):
    zone, day = place
    assert Cadence("0 0 * * *", zone).period_of_date(datetime.combine(day, time(), UTC)).day == day


def test_a_scheduled_run_at_midnight_utc_keeps_its_own_day():
    evening = Cadence("0 19 * * *", "America/New_York")
    assert evening.period_of_date(utc("2024-01-10")).day == date(2024, 1, 9)


@seeded
@given(zone_and_day, daily_crons)
def test_an_undated_run_is_for_yesterday_at_any_hour(place, daily):
    zone, day = place
    cadence = Cadence(daily, zone)
    assert {cadence.period_of_run(None, now).day for now in instants_of(zone, day, HOUR / 2)} == {day - DAY}


@pytest.mark.parametrize(
    ("cron", "dated", "undated"),
    [
        ("0 * * * *", "2024-05-15 10:00", "2024-05-15 09:00"),
        ("0 0 * * 1", "2024-05-13", "2024-05-06"),
        ("0 0 1 * *", "2024-05-01", "2024-04-01"),
    ],
)
def test_manual_runs_on_other_schedules(cron, dated, undated):
    cadence, wednesday = Cadence(cron), utc("2024-05-15 10:20")
    assert cadence.period_of_run(wednesday, wednesday).start == utc(dated)
    assert cadence.period_of_run(None, wednesday).start == utc(undated)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("@daily", Cadence("0 0 * * *", "Asia/Tokyo", runs_after_end=False)),
        ("5 4 * * 1", Cadence("5 4 * * 1", "Asia/Tokyo", runs_after_end=False)),
        (CronDataIntervalTimetable("@hourly", "Europe/Berlin"), Cadence("0 * * * *", "Europe/Berlin")),
        (DAY, Cadence("0 0 * * *", runs_after_end=False)),
        (None, Cadence("0 0 * * *")),
        ("@once", Cadence("0 0 * * *")),
        ([Asset("orders")], Cadence("0 0 * * *")),
        (
            AssetOrTimeSchedule(timetable=CronTriggerTimetable("0 6 * * *", timezone="UTC"), assets=[Asset("a")]),
            Cadence("0 6 * * *", runs_after_end=False),
        ),
    ],
)
def test_plain_airflow_schedules(schedule, expected):
    assert cadence_of(timetable_of(schedule, "Asia/Tokyo")) == expected


@seeded
@given(st.sampled_from([1, 5, 30, 60, 180, 720, 1440]), st.integers(0, 1439))
def test_each_run_of_an_interval_has_a_period_of_its_own(minutes, began):
    timetable = coerce_to_core_timetable(timetable_of(minutes * MINUTE))
    first = utc("2024-03-30") + began * MINUTE
    runs = runs_of(timetable, first, first + 5 * minutes * MINUTE)
    periods = [cadence_of(timetable).period_of_date(run.logical_date) for run in runs]
    assert len(periods) == 6
    assert all(one.end == other.start for one, other in pairwise(periods))


@pytest.mark.parametrize(
    "schedule",
    [
        timedelta(hours=7),
        relativedelta(months=1),
        CronPartitionTimetable("@daily", timezone="UTC"),
        EventsTimetable([pendulum.datetime(2024, 5, 1)]),
    ],
)
def test_a_schedule_without_fixed_periods_is_refused(schedule):
    with pytest.raises(UnsupportedSchedule, match="Use a cron expression"):
        cadence_of(timetable_of(schedule))


def test_a_fixed_offset_serves_as_a_zone():
    cadence = cadence_of(CronDataIntervalTimetable("@daily", pendulum.FixedTimezone(-5 * 3600)))
    assert cadence.period_at(utc("2024-05-15 03:00")).start == utc("2024-05-14 05:00")


def test_labels_are_in_local_time():
    daily, hourly = (Cadence(cron, "Asia/Kolkata") for cron in ("0 0 * * *", "0 * * * *"))
    instant = utc("2024-05-15 20:00")
    assert daily.label(daily.period_at(instant)) == "2024-05-16"
    assert hourly.label(hourly.period_at(instant)) == "2024-05-16 01:00"
