"""The runs that Airflow's scheduler and backfills make of a DAG with our timetable."""

from datetime import UTC, date, datetime, time

import pendulum
import pytest
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import DagRunInfo
from hypothesis import given

from stackkit.periods import cadence_of
from stackkit.timetable import BEGINNING, PeriodTimetable
from support.calendars import CHANGE_DAYS, DAY, daily_crons, instants_of, seeded, ticks_of, utc, zone_and_day

FIRST_DAY = date(2024, 5, 15)


def stored(cron="0 0 * * *", zone="UTC", first_day=FIRST_DAY, scheduled=True, **options):
    """The DAG as the scheduler has it: read back from its serialised form."""
    timetable = PeriodTimetable(cron, zone, first_day=first_day, scheduled=scheduled)
    start_date = datetime.combine(BEGINNING, time(), pendulum.timezone(zone))
    dag = DAG("any", schedule=timetable, start_date=start_date, **{"catchup": True} | options)
    return DagSerialization.from_dict(DagSerialization.to_dict(dag))


def scheduled_runs(dag, count, last=None):
    runs = []
    while len(runs) < count and (last := dag.next_dagrun_info(last_automated_run_info=last)):
        runs.append(last)
    return runs


def days(dag, runs):
    return [cadence_of(dag.timetable).period_of_run(run.logical_date, run.run_after).day for run in runs]


def run_of(start, end):
    return DagRunInfo.interval(pendulum.instance(utc(start)), pendulum.instance(utc(end)))


@seeded
@given(zone_and_day, daily_crons)
def test_the_scheduler_runs_each_day_from_the_first_once_it_has_ended(place, daily):
    zone, day = place
    dag = stored(daily, zone, day)
    runs = scheduled_runs(dag, 3)
    assert days(dag, runs) == [day, day + DAY, day + 2 * DAY]
    assert runs[0].run_after in instants_of(zone, day + DAY)


@pytest.mark.parametrize("cron", ["0 0 * * *", "30 2 * * *"])
@pytest.mark.parametrize(("zone", "change"), CHANGE_DAYS)
def test_a_backfill_runs_its_own_days_whatever_the_first_day(cron, zone, change):
    dag = stored(cron, zone, first_day=date(2030, 1, 1))
    for first in (change - DAY, change):
        periods = list(cadence_of(dag.timetable).periods_of_days(first, change + DAY))
        runs = list(dag.iter_dagrun_infos_between(periods[0].start, periods[-1].start))
        assert [tuple(run.data_interval) for run in runs] == [(each.start, each.end) for each in periods]


@pytest.mark.parametrize(("zone", "change"), CHANGE_DAYS)
def test_hours_are_those_of_airflows_own_timetable(zone, change):
    quarters = instants_of(zone, change)
    runs = list(stored("0 * * * *", zone).iter_dagrun_infos_between(quarters[0], quarters[-1]))
    assert len(runs) >= 23
    assert [run.logical_date for run in runs] == ticks_of("0 * * * *", zone, quarters[0], quarters[-1])


def test_a_backfill_of_old_days_does_not_start_the_days_in_between():
    dag = stored()
    assert days(dag, scheduled_runs(dag, 1, last=run_of("2010-12-01", "2010-12-02"))) == [FIRST_DAY]


def test_the_scheduler_stops_at_end_date():
    dag = stored(end_date=utc("2024-05-16"))
    assert days(dag, scheduled_runs(dag, 5)) == [FIRST_DAY, FIRST_DAY + DAY]


def test_without_catchup_it_begins_with_yesterday():
    dag, before = stored(catchup=False), datetime.now(UTC).date()
    (day,) = days(dag, scheduled_runs(dag, 1))
    assert day + DAY in (before, datetime.now(UTC).date())


def test_a_coarser_schedule_carries_on_after_the_last_run():
    dag = stored(first_day=date(2024, 1, 1))
    last = run_of("2024-05-15 00:00", "2024-05-15 01:00")
    assert days(dag, scheduled_runs(dag, 1, last)) == [date(2024, 5, 16)]


def test_unscheduled_it_makes_no_runs():
    assert scheduled_runs(stored(scheduled=False), 1) == []


def test_a_manual_run_gets_the_interval_of_its_date():
    timetable = stored(zone="America/New_York").timetable
    for dated in ("2010-12-01", "2010-12-01 05:00", "2010-12-01 20:15"):
        interval = timetable.infer_manual_data_interval(run_after=pendulum.instance(utc(dated)))
        assert tuple(interval) == (utc("2010-12-01 05:00"), utc("2010-12-02 05:00"))


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", -5 * 3600])
@pytest.mark.parametrize("scheduled", [True, False])
def test_serialising_loses_nothing(zone, scheduled):
    timetable = stored("15 6 * * *", zone, scheduled=scheduled).timetable
    assert isinstance(timetable, PeriodTimetable)
    assert (timetable.first_day, timetable.can_be_scheduled) == (FIRST_DAY, scheduled)
    assert (cadence_of(timetable).cron, cadence_of(timetable).timezone) == ("15 6 * * *", zone)
