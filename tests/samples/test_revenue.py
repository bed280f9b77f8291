"""`revenue_7d` and `monthly_close` add up exactly the days that their links declare, on real Postgres."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date

import psycopg
import pytest

from samples.revenue.figures import SQL, replace_period
from samples.revenue.monthly_close_dag import dag as monthly_close
from samples.revenue.revenue_7d_dag import dag as revenue_7d
from stackkit.links import windows
from stackkit.links.link import Link
from stackkit.links.matching import upstream_periods
from stackkit.periods import Cadence, cadence_of
from support.one_day import run_day

FIRST = date(2012, 2, 1)


@pytest.fixture
def db(warehouse):
    """Each day has an order of two lines for 30, a cancellation for -5, and a made-up order for 1."""
    with psycopg.connect(warehouse, autocommit=True) as connection:
        connection.execute("""
            INSERT INTO sales (sale_date, invoice_no, stock_code, quantity, invoiced_at, unit_price)
            SELECT day, prefix || day::date, 'x', quantity, day, price
            FROM generate_series(timestamp '2012-01-01', '2012-03-31', '1 day') day,
                (VALUES ('', 2, 10), ('', 1, 10), ('C', -1, 5), ('SAMPLE-', 1, 1)) lines (prefix, quantity, price)
        """)
        yield connection


def rows(db, table):
    return db.execute(f"SELECT * FROM {table} ORDER BY 1, 2").fetchall()


@pytest.mark.parametrize(("dag", "days"), [(revenue_7d, 7), (monthly_close, 29)], ids=["revenue_7d", "monthly_close"])
def test_a_run_adds_up_the_days_that_its_link_declares_and_no_others(db, airflow_db, dag, days):
    own, window = cadence_of(dag.timetable), windows.decode(Link.of_task(dag.get_task("wait_for_sales")).window)
    declared = upstream_periods(own, own.period_of_day(FIRST), Cadence("0 0 * * *"), window=window)
    db.execute("UPDATE sales SET unit_price = 1000 WHERE sale_date <> ALL(%s)", [[each.day for each in declared]])

    assert run_day(dag, FIRST).state == "success"
    assert rows(db, dag.dag_id) == [(FIRST, False, days, 25 * days), (FIRST, True, days, days)]


def test_a_period_is_replaced_however_often_it_runs(warehouse, db):
    def run(_):
        with psycopg.connect(warehouse) as connection:
            replace_period(connection, "revenue_7d", FIRST)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run, range(12)))
    assert rows(db, "revenue_7d") == [(FIRST, False, 7, 175), (FIRST, True, 7, 7)]


@pytest.mark.parametrize(("table", "days"), [("revenue_7d", 7), ("monthly_close", 29)])
def test_removing_samples_leaves_the_real_figures(db, table, days):
    replace_period(db, table, FIRST)
    db.execute((SQL / "remove_samples.sql").read_text())
    assert rows(db, table) == [(FIRST, False, days, 25 * days)]
