"""Weekdays, holidays, months, other people's timetables, and a change of time zone."""

import json
import re
from datetime import date
from itertools import pairwise
from pathlib import Path

import pendulum
import pytest
from airflow.sdk import DAG, MultipleCronTriggerTimetable
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import DagRunInfo, Timetable
from airflow.timetables.interval import CronDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable
from hypothesis import given
from hypothesis import strategies as st

import stackkit
from stackkit import schedules
from stackkit.links.matching import reader_span, upstream_periods
from stackkit.periods import INSTANT, Cadence, UnsupportedSchedule, cadence_of, is_scheduled
from stackkit.timetable import PeriodTimetable
from support.calendars import CHANGE_DAYS, DAY, NoHolidays, runs_of, seeded, utc, zone_and_day

DAILY = Cadence("0 0 * * *")


def stored(arguments):
    """The DAG as the scheduler has it."""
    return DagSerialization.from_dict(DagSerialization.to_dict(DAG("any", **arguments)))


def plain(schedule):
    return DAG("any", schedule=schedule, start_date=utc("2020-01-01"))


def period_in_task(dag, logical_date, run_after=None):
    run = type("Run", (), {"logical_date": logical_date, "run_after": run_after or logical_date})
    return stackkit.run_period({"dag": dag, "dag_run": run})


def days(periods):
    return [f"{period.day:%m-%d}" for period in periods]


def first_runs(dag, count, last=None):
    """The day on which the scheduler starts each run, and the days of a daily DAG that it reads."""
    found = {}
    for _ in range(count):
        last = dag.next_dagrun_info(last_automated_run_info=last)
        period = period_in_task(dag, last.logical_date, last.run_after)
        assert (period.start, period.end) == tuple(last.data_interval)
        found[f"{last.run_after:%m-%d}"] = days(upstream_periods(cadence_of(dag.timetable), period, DAILY))
    return found


def test_d3_monday_covers_everything_since_the_last_run():
    dag = stored(stackkit.daily(days="Mon-Fri", first_day="2026-01-08"))
    assert first_runs(dag, 3) == {"01-09": ["01-08"], "01-12": ["01-09", "01-10", "01-11"], "01-13": ["01-12"]}


def test_the_run_after_a_holiday_covers_it():
    dag = stored(stackkit.daily(days="Mon-Fri", holidays=["2026-04-03", date(2026, 4, 6)], first_day="2026-04-01"))
    easter = ["04-02", "04-03", "04-04", "04-05", "04-06"]
    assert first_runs(dag, 3) == {"04-02": ["04-01"], "04-07": easter, "04-08": ["04-07"]}


def test_a_month_runs_when_it_has_ended_beginning_with_that_of_the_first_day():
    runs = first_runs(stored(stackkit.monthly(at="06:00", first_day="2024-01-22")), 2)
    assert {due: (read[0], read[-1]) for due, read in runs.items()} == {
        "02-01": ("01-01", "01-31"),
        "03-01": ("02-01", "02-29"),
    }


@pytest.mark.parametrize(
    ("written", "field"),
    [
        ("Sun-Thu", "0,1,2,3,4"),
        ("fri-mon", "0,1,5,6"),
        ("Mon, Wednesday,Fri", "1,3,5"),
        (["Tue", "Thurs"], "2,4"),
        ("Mon-Sun", "*"),
    ],
)
def test_ways_to_name_days(written, field):
    assert stackkit.daily(days=written)["schedule"].summary == f"0 0 * * {field}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"days": "Mon-"}, "not a day of the week"),
        ({"days": "monthly"}, "not a day of the week"),
        ({"days": []}, "days is empty"),
        ({"holidays": ["25/12/2026"]}, "'25/12/2026' is not a date"),
        ({"holidays": {}}, "Give it years"),
    ],
)
def test_a_mistyped_calendar_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        stackkit.daily(**options)


def test_d3_a_plain_weekday_cron_reads_the_weekend_on_monday():
    dag = plain("0 6 * * 1-5")
    own, monday = cadence_of(dag.timetable), period_in_task(dag, utc("2026-01-12 06:00"))
    assert (monday.day, own.due(monday)) == (date(2026, 1, 12), utc("2026-01-12 06:00"))
    assert (monday.start.date(), monday.end.date()) == (date(2026, 1, 10), date(2026, 1, 13))
    assert days(upstream_periods(own, monday, DAILY, -DAY)) == ["01-09", "01-10", "01-11"]
    assert days(upstream_periods(own, own.previous(monday), DAILY, -DAY)) == ["01-08"]
    saturday = DAILY.period_of_day(date(2026, 1, 10))
    assert list(reader_span(own, saturday, DAILY, -DAY).periods(own)) == [monday]


def test_d4_a_plain_monthly_run_is_for_the_month_that_it_waits_for():
    dag = plain("@monthly")
    own, period = cadence_of(dag.timetable), period_in_task(dag, utc("2026-01-01"))
    assert (period.start, period.end, own.label(period)) == (utc("2025-12-01"), utc("2026-01-01"), "2025-12-01")
    read = upstream_periods(own, period, DAILY)
    assert (read[0].start, read[-1].end) == (period.start, period.end)
    # A backfill of December, and a run with no date in January, are that same run.
    assert list(own.periods_of_days(date(2025, 12, 1), date(2025, 12, 31))) == [period]
    assert own.data_interval(period) == (utc("2026-01-01"), utc("2026-01-01"))
    assert period_in_task(dag, None, utc("2026-01-20 10:00")) == period


@seeded
@given(st.sampled_from(["0 9-17 * * *", "30 2 * * 1-5", "0 0 * * 1", "0 0 1,15 * *", "0 0 * * 1,2"]), zone_and_day)
def test_the_periods_of_a_plain_schedule_tile_time_and_lead_back_to_their_runs(cron, place):
    zone, day = place
    cadence = Cadence(cron, zone, runs_after_end=False)
    reach = 20 * DAY if cadence.once_a_day else DAY
    periods = list(cadence.periods_of_days(day - reach, day + reach))
    assert len(periods) > 1
    assert all(one.end == other.start for one, other in pairwise(periods))
    for period in periods:
        assert cadence.period_of_date(period.logical_date) == period
        assert cadence.period_at(period.start) == cadence.period_at(period.end - INSTANT) == period
        assert cadence.due(period) == period.logical_date


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 1 * * *", "30 2 * * *", "0 * * * *", "0 */2 * * *"])
def test_a_regular_plain_period_begins_at_its_logical_date_across_clock_changes(cron):
    for zone, day in CHANGE_DAYS:
        periods = list(Cadence(cron, zone, runs_after_end=False).periods_of_days(day - DAY, day + DAY))
        assert periods == list(Cadence(cron, zone).periods_of_days(day - DAY, day + DAY)), zone


def test_d8_a_cron_that_never_fires_is_like_no_schedule():
    timetable = plain("0 0 31 2 *").timetable
    assert cadence_of(timetable) == cadence_of(plain(None).timetable)
    assert not is_scheduled(timetable)
    assert is_scheduled(plain("0 0 29 2 *").timetable)
    with pytest.raises(ValueError, match="a day that does not exist"):
        schedules.every("0 0 31 2 *")


MOVED = utc("2026-01-20 12:00")


@pytest.fixture
def move(monkeypatch, tmp_path):
    """A daily DAG before and after STACK_TIMEZONE was changed."""

    def dags(before, after, at_before="00:00", at="00:00"):
        monkeypatch.setenv("STACK_TIMEZONE", before)
        old = stored(stackkit.daily(at_before, first_day="2026-01-01"))
        monkeypatch.setattr(schedules, "FIRST_START", tmp_path / "first_start")
        schedules.FIRST_START.write_text(json.dumps({"former_timezones": [[before, MOVED.timestamp()]]}))
        monkeypatch.setenv("STACK_TIMEZONE", after)
        return old, stored(stackkit.daily(at, first_day="2026-01-01"))

    return dags


@pytest.mark.parametrize("times", [("00:00", "00:00"), ("06:00", "06:00"), ("00:30", "18:00")])
@pytest.mark.parametrize(
    "zones",
    [
        ("Europe/Berlin", "Europe/London"),
        ("Europe/London", "Europe/Berlin"),
        ("Pacific/Auckland", "America/Los_Angeles"),
        ("America/Los_Angeles", "Pacific/Auckland"),
        ("UTC", "America/New_York"),
    ],
)
def test_d10_a_run_keeps_its_day_when_the_time_zone_changes(move, zones, times):
    old, new = move(*zones, *times)
    run = None
    for day in range(1, 6):
        run = old.next_dagrun_info(last_automated_run_info=run)
        assert period_in_task(new, run.logical_date, run.run_after).day == date(2026, 1, day)
    # The scheduler goes on with the next day: none is repeated, and none left out.
    following = new.next_dagrun_info(last_automated_run_info=run)
    assert period_in_task(new, following.logical_date, following.run_after).day == date(2026, 1, 6)


def test_d10_a_manual_run_means_the_zone_in_which_it_was_triggered(move):
    _, dag = move("Europe/Berlin", "Europe/London")
    late = utc("2026-01-10 23:30")  # The 11th in Berlin.
    assert period_in_task(dag, late, late).day == date(2026, 1, 11)
    assert period_in_task(dag, None, late).day == date(2026, 1, 10)
    assert period_in_task(dag, late, MOVED + DAY).day == date(2026, 1, 10)


@pytest.mark.parametrize("kind", [CronTriggerTimetable, CronDataIntervalTimetable])
def test_w3_the_day_on_which_the_clocks_skip_the_schedule_has_its_own_logical_date(kind):
    cadence = cadence_of(kind("30 2 * * *", timezone="America/Chicago"))
    periods = list(cadence.periods_of_days(date(2026, 3, 7), date(2026, 3, 9)))
    assert days(periods) == ["03-07", "03-08", "03-09"]
    assert [cadence.period_of_date(cadence.data_interval(period)[0]) for period in periods] == periods


class Workdays(Timetable):
    """Each weekday runs when it has ended. No run's interval has the weekend."""

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last, earliest = last_automated_data_interval, restriction.earliest
        day = last.end if last else (earliest - INSTANT).start_of("day").add(days=1)
        while day.weekday() > 4:
            day = day.add(days=1)
        return None if restriction.latest and day > restriction.latest else DagRunInfo.interval(day, day.add(days=1))


def test_w4_a_timetable_that_leaves_out_a_holiday_has_no_period_for_it():
    cadence = cadence_of(NoHolidays("0 20 * * *", timezone="America/Chicago"))
    periods = list(cadence.periods_of_days(date(2025, 7, 3), date(2025, 7, 6)))
    assert days(periods) == ["07-03", "07-05", "07-06"]
    assert days(upstream_periods(DAILY, DAILY.period_of_day(date(2025, 7, 4)), cadence)) == ["07-03"]
    assert days(upstream_periods(cadence, periods[1], DAILY)) == ["07-04", "07-05"]


@pytest.mark.parametrize(
    "timetable",
    [
        NoHolidays("30 2 * * *", timezone="America/Chicago"),
        Workdays(),
        CronTriggerTimetable("0 0 * * *", timezone="America/Chicago", interval=DAY),
        CronTriggerTimetable("0 0 * * *", timezone="UTC", interval=7 * DAY),
        MultipleCronTriggerTimetable("10 1 * * *", "40 13 * * *", timezone="America/Chicago"),
    ],
)
def test_w4_each_run_of_any_timetable_has_one_period(timetable):
    cadence = cadence_of(timetable)
    runs = runs_of(cadence.custom.timetable, utc("2026-03-01"), utc("2026-03-16"))
    periods = [cadence.period_of_run(run.logical_date, run.run_after) for run in runs]
    assert periods == list(cadence.periods_between(periods[0].start, periods[-1].end))
    assert len({cadence.label(period) for period in periods}) == len(runs)
    assert [cadence.due(period) for period in periods] == [run.run_after for run in runs]
    assert [cadence.data_interval(period) for period in periods] == [tuple(run.data_interval) for run in runs]
    assert all(upstream_periods(cadence, period, cadence) == (period,) for period in periods)


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (lambda: None, "has no run after"),
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: DagRunInfo.exact(pendulum.datetime(2030, 1, 1)), "has no run after 2030-01-01"),
    ],
)
def test_a_timetable_that_cannot_be_followed_says_why(answer, reason):
    class Odd(Timetable):
        def serialize(self):
            return {"reason": reason}

        def next_dagrun_info(self, **_):
            return answer()

    with pytest.raises(UnsupportedSchedule, match=reason):
        cadence_of(Odd())


def test_a_timetable_that_release_0_1_stored_is_read_and_written_unchanged():
    written = {"expression": "0 6 * * *", "timezone": "Europe/Berlin", "first_day": "2026-01-01", "scheduled": True}
    timetable = PeriodTimetable.deserialize(written)
    assert cadence_of(timetable) == Cadence("0 6 * * *", "Europe/Berlin")
    assert timetable.serialize() == written


def test_the_manuals_example_runs_as_its_table_says(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/calendars.md").read_text()
    monkeypatch.setenv("STACK_FIRST_START", "2026-03-27")
    arguments = eval(re.search(r'DAG\("report", \*\*(.*)\):', page)[1])
    runs = first_runs(stored(arguments), 5)
    assert runs["03-30"] == ["03-27", "03-28", "03-29"]
    assert runs["04-02"] == ["04-01"]
    assert runs["04-07"] == ["04-02", "04-03", "04-04", "04-05", "04-06"]
