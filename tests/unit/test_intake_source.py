"""Declaring a source."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import jinja2
import pytest
from airflow.sdk import DAG

import stackkit
from stackkit.intake.delivery import newest
from stackkit.intake.ledger import LedgerEntry
from stackkit.intake.location import Location, conflicts
from stackkit.intake.placing import NoPlace, target_of
from stackkit.intake.reruns import forgotten_run, rerun_for
from stackkit.intake.stores.base import RemoteFile
from stackkit.periods import Cadence
from support.intake import ORDERS
from support.isolation import ROOT

NOON = datetime(2012, 3, 1, 12, tzinfo=UTC)
HOURLY = replace(ORDERS, path="/in/%Y-%m-%dT%H.csv")


def test_a_day_is_named_and_bounded_by_the_local_calendar():
    period = Cadence("0 6 * * *", "Pacific/Auckland").period_at(datetime(2012, 3, 1, 20, tzinfo=UTC))

    assert ORDERS.location.expected(period).path == "/sales/orders_2012-03-02.csv"
    assert [bound.isoformat() for bound in ORDERS.bounds(period)] == [
        "2012-03-02T00:00:00+13:00",
        "2012-03-03T00:00:00+13:00",
    ]


def test_each_hour_of_a_long_day_has_its_own_name():
    day = date(2012, 10, 28)
    hours = list(Cadence("0 * * * *", "Europe/London").periods_of_days(day, day))

    assert len({HOURLY.location.expected(hour).path for hour in hours}) == 25


def test_hours_are_whole_utc_hours_where_local_ones_begin_at_half_past():
    period = Cadence("0 * * * *", "Asia/Kolkata").period_at(datetime(2012, 3, 1, 5, 45, tzinfo=UTC))

    assert HOURLY.location.expected(period).path == "/in/2012-03-01T05.csv"
    assert HOURLY.bounds(period) == (datetime(2012, 3, 1, 5, tzinfo=UTC), datetime(2012, 3, 1, 6, tzinfo=UTC))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"path": "/in/orders.csv"}, "several periods the same name"),
        ({"path": "/in/{{ ds }}.csv"}, "several periods the same name"),
        ({"path": "/in/%Y%m%d.csv.gz"}, "found under the plain name"),
        ({"path": "/in/%Y%m%d_%H%M%S.csv"}, "has seconds in it"),
        ({"path": "/in/%Y%m%d_*.csv"}, "several='newest' or several='all'"),
        ({"path": "/in/*/%Y%m%d.csv", "several": "newest"}, "wildcard in a folder"),
        ({"path": "/in/%Y%m%d_*.csv", "several": "all"}, "say when all the files are there"),
        ({"path": "/in/%Y%m%d_*.csv", "several": "all", "complete_when": "*.done"}, "exact name"),
        ({"path": "/in/%Y%m%d_*.csv", "several": "all", "complete_when": 0}, "a number of files"),
        ({"complete_when": 2}, "a number of files"),
        ({"several": "newest"}, "has none"),
        ({"path": "ftp://host/%Y%m%d.csv"}, "must look like"),
        ({"path": "file://in/%Y%m%d.csv"}, "needs the whole path"),
        ({"path": "s3://%Y%m%d.csv"}, "must begin with a bucket"),
        ({"path": "s3://bucket/%Y%m%d.csv", "sftp_conn_id": "other"}, "sftp_conn_id is of no use"),
        ({"aws_conn_id": "other"}, "aws_conn_id is of no use"),
        ({"archive": "%Y-%m.parquet"}, "several periods the same name"),
        ({"partition": "item"}, "cannot be read from the file too"),
    ],
)
def test_f7_a_declaration_that_cannot_work_is_refused(fields, message):
    with pytest.raises(ValueError, match=f"Source orders: .*{message}"):
        replace(ORDERS, **fields)


@pytest.mark.parametrize(
    ("path", "schedule", "message"),
    [
        (HOURLY.path, "0 0 * * *", "other hours would never load"),
        (ORDERS.path, "0 * * * *", "several runs of its DAG the same file"),
        (HOURLY.path, "*/30 * * * *", "several runs of its DAG the same file"),
        ("/in/%Y-%m.csv", "0 0 * * *", "several runs of its DAG the same file"),
    ],
)
def test_f7_a_path_must_fit_its_dags_schedule(path, schedule, message):
    with DAG("orders", schedule=schedule), pytest.raises(ValueError, match=message):
        replace(ORDERS, path=path).load()


def test_a_monthly_file_needs_no_day():
    with DAG("orders", **stackkit.monthly()) as dag:
        replace(ORDERS, path="/in/%Y-%m.csv").wait()

    assert dag.task_ids == ["wait_for_file"]


@pytest.mark.parametrize(
    ("other", "message"),
    [({"name": "returns"}, "both replace the rows of orders"), ({"table": "returns"}, "Two sources are named orders")],
)
def test_f7_two_sources_may_share_neither_name_nor_table(other, message):
    with DAG("orders", **stackkit.daily()), pytest.raises(ValueError, match=message):
        ORDERS.load() >> replace(ORDERS, path="/in/%Y%m%d.csv", **other).load("other")


def test_one_source_in_two_dags_is_no_conflict():
    assert conflicts([ORDERS.location, replace(ORDERS, optional=True).location]) == {}


def test_the_location_survives_jinja():
    source = replace(ORDERS, name="{{ odd }} {% name", complete_when=timedelta(minutes=1))

    assert Location.from_json(jinja2.Template(source.location.to_json()).render()) == source.location


def test_a_dag_that_release_0_1_serialised_is_understood():
    stored = {"name": "orders", "path": ORDERS.path, "sftp_conn_id": "sftp_default", "warehouse_conn_id": "warehouse"}

    assert Location.from_json(json.dumps(stored)) == replace(ORDERS.location, table=None)


@pytest.mark.parametrize(
    ("path", "name", "key"),
    [
        ("/in/o_%Y-%m-%d.csv", "o_2012-03-01.csv.gz.sha256", date(2012, 3, 1)),
        ("/in/o_%Y-%m-%d.csv", "o_2012-02-30.csv", None),
        ("/in/o_%Y-%m-%d.csv", "other_2012-03-01.csv", None),
        ("/in/o_%Y%m%d*.csv", "o_20120301235959.csv", date(2012, 3, 1)),
        ("/in/%-d%b%y.csv", "1Mar12.csv", date(2012, 3, 1)),
        ("s3://bucket/%FT%H.csv", "2012-03-01T05.csv", datetime(2012, 3, 1, 5, tzinfo=UTC)),
        ("/in/%Y/%m-%d.csv", "03-01.csv", None),
        ("/in/%Y/%m-%d.csv", "in/2012/03-01.csv", date(2012, 3, 1)),
    ],
)
def test_a_files_name_tells_its_period(path, name, key):
    assert replace(ORDERS.location, path=path).key_of_name(name) == key


@pytest.mark.parametrize(
    ("dates", "winner"),
    [
        ({"o_0930.csv": 1, "o_0800.csv": 2}, "o_0930.csv"),
        ({"o_9.csv": 1, "o_10.csv": 1}, "o_10.csv"),
        ({"z.csv": 1, "a.csv": 2}, "a.csv"),
    ],
)
def test_the_newest_is_told_by_the_numbers_in_the_names_or_else_by_date(dates, winner):
    assert newest([RemoteFile(name, 1, modified) for name, modified in dates.items()]).path == winner


def test_closed_days_are_weekdays_and_dates(monkeypatch):
    monkeypatch.setenv("ORDERS_CLOSED_DAYS", "sat, Sunday,2012-03-01")

    assert [day for day in range(1, 8) if ORDERS.skip_reason(date(2012, 3, day))] == [1, 3, 4]


def test_a_mistyped_closed_day_shows_when_the_dag_is_built(monkeypatch):
    monkeypatch.setenv("ORDERS_CLOSED_DAYS", "Sab")

    with pytest.raises(ValueError, match="ORDERS_CLOSED_DAYS has 'Sab'"):
        ORDERS.wait()


def test_the_manuals_first_example_is_a_dag():
    example = (ROOT / "docs/files.md").read_text().split("```python\n")[1].split("```")[0]
    names = {}

    exec(example.replace("stackkit.daily()):", "stackkit.daily()) as dag:"), names)

    assert names["dag"].task_ids == ["wait_for_file", "load", "check"]


ON_S3 = replace(ORDERS.location, name="returns", path="s3://bucket/%Y/returns_%m-%d.csv", conn_id="aws_default")


@pytest.mark.parametrize(
    ("name", "folder", "path", "key"),
    [
        ("orders_2012-03-01.csv.gz", "", "/sales/orders_2012-03-01.csv.gz", date(2012, 3, 1)),
        ("orders_2012-03-01.csv", "/sales/", "/sales/orders_2012-03-01.csv", date(2012, 3, 1)),
        ("orders_2012-03-01.csv", "partner", "/partner/orders_2012-03-01.csv", None),
        ("returns_03-01.csv", "2012", "s3://bucket/2012/returns_03-01.csv", date(2012, 3, 1)),
    ],
)
def test_an_upload_goes_to_the_source_that_its_name_fits(name, folder, path, key):
    target = target_of(name, [ORDERS.location, ON_S3], folder=folder)

    assert (target.path, target.key) == (path, key)


def test_an_upload_that_fits_no_source_or_two_is_refused():
    both = [ORDERS.location, replace(ORDERS.location, name="copy", path="/copy/orders_%Y-%m-%d.csv")]

    with pytest.raises(NoPlace, match=r"(?s)fits no source.*orders: /sales/orders_%Y"):
        target_of("orders.csv", both)
    with pytest.raises(NoPlace, match=r"copy and orders\. Choose one with --source"):
        target_of("orders_2012-03-01.csv", both)
    assert target_of("orders_2012-03-01.csv", both, source="copy").path == "/copy/orders_2012-03-01.csv"


def entry(outcome, minute):
    return LedgerEntry(
        outcome, None, None, None, None, None, "why", NOON + timedelta(minutes=minute), f"{outcome}{minute}"
    )


def test_f6_a_rerun_that_failed_in_an_outage_is_asked_for_again_ever_more_seldom():
    entries = [entry("unreachable", 2), entry("unreachable", 1), entry("changed", 0)]
    minutes = [NOON + timedelta(minutes=minute) for minute in range(3, 24 * 60)]

    signatures = {rerun_for(entries, True, now).signature for now in minutes}

    assert len(signatures) == 5
    assert {rerun_for(entries, False, now).signature for now in minutes} == {"changed0"} - signatures


def test_an_outage_that_a_retry_got_over_needs_no_rerun():
    assert rerun_for([entry("loaded", 1), entry("unreachable", 0)], True, NOON) is None
    assert rerun_for([entry("unreachable", 1), entry("loaded", 0)], False, NOON) is None


def test_a_load_that_a_restored_airflow_has_forgotten_runs_again():
    gap = [(NOON, NOON + timedelta(minutes=10))]

    assert forgotten_run([entry("unchanged", 20), entry("loaded", 5)], gap)
    assert not forgotten_run([entry("loaded", 11), entry("loaded", 5)], gap)
