"""The link, the backfill and the keeper agree on a run's period, on schedules that are not one run a day."""

from datetime import UTC, date, datetime, timedelta
from functools import partial

import pytest
from airflow import plugins_manager
from airflow.sdk import DAG
from airflow.timetables.trigger import CronTriggerTimetable

import stackkit
from stackops.pipelines import plans
from support.calendars import NoHolidays
from support.pipelines import quiet_dag, work

DAY = timedelta(days=1)


def plain(dag_id, schedule):
    return DAG(dag_id, schedule=schedule, start_date=datetime(2019, 1, 1, tzinfo=UTC), catchup=False)


def link(pipelines, report, sales=None, **options):
    with (sales := sales or quiet_dag("sales")):
        work()
    with report:
        stackkit.wait_for("sales", **options) >> work()
    pipelines.add(sales, report)


def backfill(pipelines, dag_id, first, last=None, **options):
    with pipelines.view() as view:
        plans.create(view, plans.Order(dag_id, *map(date.fromisoformat, (first, last or first)), **options), "ada")
    return sorted(pipelines.settle())


def sales(*days):
    return [("sales", day) for day in days]


@pytest.mark.parametrize(
    ("report", "offset", "label"),
    [
        (lambda: quiet_dag("report", partial(stackkit.daily, days="Mon-Fri")), timedelta(), "2020-01-10"),
        (lambda: plain("report", "0 6 * * 1-5"), -DAY, "2020-01-13"),
    ],
    ids=["stackkit", "plain"],
)
def test_d3_a_correction_to_saturday_runs_mondays_report(pipelines, report, offset, label):
    link(pipelines, report(), offset=offset)
    weekend = sales("2020-01-10", "2020-01-11", "2020-01-12")
    assert backfill(pipelines, "report", label, upstream=True) == [("report", label), *weekend]
    assert backfill(pipelines, "sales", "2020-01-11", rerun=True) == [("report", label), weekend[1]]
    assert pipelines.state("report", label).state == "done"


def test_d4_a_backfill_of_a_plain_months_february_runs_februarys_days(pipelines):
    link(pipelines, plain("report", "@monthly"))
    february = sales(*(f"2020-02-{day:02}" for day in range(1, 30)))
    ran = backfill(pipelines, "report", "2020-02-01", "2020-02-29", upstream=True)
    assert ran == [("report", "2020-02-01"), *february]
    assert pipelines.run("report", "2020-02-01").logical_date == datetime(2020, 3, 1, tzinfo=UTC)
    assert backfill(pipelines, "sales", "2020-02-29", rerun=True) == [ran[0], february[-1]]


def test_w3_a_backfill_runs_the_day_on_which_the_clocks_skip_its_time(pipelines):
    with plain("sales", CronTriggerTimetable("30 2 * * *", timezone="America/Chicago")) as dag:
        work()
    pipelines.add(dag)
    assert backfill(pipelines, "sales", "2020-03-07", "2020-03-09") == sales("2020-03-07", "2020-03-08", "2020-03-09")


def test_w4_nothing_waits_for_a_holiday_that_a_timetable_leaves_out(pipelines, monkeypatch):
    monkeypatch.setitem(plugins_manager.get_timetables_plugins(), "support.calendars.NoHolidays", NoHolidays)
    link(pipelines, quiet_dag("report"), plain("sales", NoHolidays("0 20 * * *", timezone="America/Chicago")))
    ran = backfill(pipelines, "report", "2020-07-03", "2020-07-05", upstream=True)
    assert [each for each in ran if each[0] == "sales"] == sales("2020-07-03", "2020-07-05")
    assert pipelines.states("report", "2020-07-03", "2020-07-05") == ["done"] * 3
