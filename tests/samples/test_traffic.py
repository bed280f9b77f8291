"""`traffic` sums up exactly its day's hours, on real Postgres."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from zoneinfo import ZoneInfo

import psycopg
import pytest

from samples.traffic.summary import SQL, summarise_day
from support.one_day import run_day

DAY = date(2012, 10, 28)  # 25 hours long in London
START, END = (datetime(2012, 10, day, tzinfo=ZoneInfo("Europe/London")) for day in (28, 29))


@pytest.fixture
def db(warehouse):
    """Each hour around DAY has two events by one visitor, and a made-up one."""
    with psycopg.connect(warehouse, autocommit=True) as connection:
        connection.execute("""
            INSERT INTO web_events (event_hour, event_id, occurred_at, visitor_id, page, event_type)
            SELECT hour, id, hour, visitor, '/', 'view'
            FROM generate_series(timestamptz '2012-10-27 00:00Z', '2012-10-30 00:00Z', '1 hour') hour,
                (VALUES ('1', 'a'), ('2', 'a'), ('SAMPLE-1', 'SAMPLE-1')) events (id, visitor)
        """)
        yield connection


def traffic(db):
    return db.execute("SELECT day, page, is_sample, events, visitors FROM traffic ORDER BY 1, 2, 3").fetchall()


def test_a_day_is_replaced_however_often_it_runs(warehouse, db):
    def run(_):
        with psycopg.connect(warehouse) as connection:
            summarise_day(connection, DAY, START, END)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(12)))
    assert traffic(db) == [(DAY, "/", False, 50, 1), (DAY, "/", True, 25, 1)]


def test_removing_samples_leaves_the_real_events_of_the_same_day(db):
    summarise_day(db, DAY, START, END)
    db.execute((SQL / "remove_samples.sql").read_text())
    assert traffic(db) == [(DAY, "/", False, 50, 1)]


def test_the_dag_sums_up_its_business_day(db, airflow_db):
    from samples.traffic.traffic_dag import dag

    run = run_day(dag, DAY)
    assert run.state == "success"
    assert traffic(db) == [(DAY, "/", False, 48, 1), (DAY, "/", True, 24, 1)]
