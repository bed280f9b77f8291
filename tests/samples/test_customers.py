"""`customers` equals an aggregate of `sales` whatever happens, on real Postgres."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from decimal import Decimal

import psycopg
import pytest
from airflow.providers.postgres.hooks.postgres import PostgresHook
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from psycopg.rows import dict_row

import stackkit
from samples.customer_segments import transfer
from samples.customers.totals import SQL, update_day
from support.isolation import ROOT
from support.one_day import run_day
from support.sales import WRONG_CUSTOMERS, assert_invariant, invariant_holds, sales_file

DAYS = [date(2012, 1, 1) + timedelta(days=n) for n in range(4)]
INSERT = """
INSERT INTO sales (sale_date, invoiced_at, stock_code, invoice_no, customer_id, quantity, unit_price)
VALUES (%s, '2012-01-01', 'A', %s, %s, %s, %s)
"""


@pytest.fixture
def db(warehouse):
    with psycopg.connect(warehouse, autocommit=True) as connection:
        yield connection


def load(db, day, rows):
    with db.transaction():
        db.execute("DELETE FROM sales WHERE sale_date = %s", [day])
        db.cursor().executemany(INSERT, [(day, *row) for row in rows])


def customers(db):
    return db.execute("SELECT * FROM customers ORDER BY 1").fetchall()


def wrong(db):
    return db.execute(WRONG_CUSTOMERS).fetchall()


def test_the_digest_changes_with_all_that_the_segments_read_and_with_nothing_else(db, monkeypatch):
    digests = []
    monkeypatch.setattr(stackkit, "record", lambda digest, **_: digests.append(digest), raising=False)
    export = (transfer.SQL / "export_sales.sql").read_text() + " ORDER BY 1, 2, 3"
    corrections = {
        "description = 'Mug', stock_code = 'B', country = 'Eire'": False,
        "quantity = 9 WHERE customer_id IS NULL": False,
        "quantity = 3 WHERE invoice_no = '1'": True,
        "invoice_no = 'C1' WHERE invoice_no = '1'": True,
        "customer_id = 'c' WHERE customer_id = 'b'": True,
        "customer_id = 'c' WHERE customer_id IS NULL": True,
    }
    load(db, DAYS[0], [("1", "a", 2, 5), ("2", "b", 1, 5), ("3", None, 1, 9)])
    update_day(db, DAYS[0])
    for correction, reaches_them in corrections.items():
        before = db.execute(export, {"day": DAYS[0]}).fetchall()
        db.execute(f"UPDATE sales SET {correction}")
        update_day(db, DAYS[0])
        assert (db.execute(export, {"day": DAYS[0]}).fetchall() != before) == reaches_them, correction
        assert (digests[-1] != digests[-2]) == reaches_them, correction


def test_the_manuals_task_records_a_days_facts(db, monkeypatch):
    facts = {}
    monkeypatch.setattr(stackkit, "record", facts.update, raising=False)
    monkeypatch.setattr(stackkit, "business_day", lambda: DAYS[0], raising=False)
    load(db, DAYS[0], [("1", "a", 2, Decimal("2.55"))])
    example = (ROOT / "docs/pipelines-page.md").read_text().split("```python")[1].partition("```")[0]
    exec(example, {"task": lambda function: function(), "stackkit": stackkit, "PostgresHook": PostgresHook})
    assert facts == {"rows": 1, "total": Decimal("5.10"), "digest": stackkit.digest([(None, Decimal("5.10"))])}


def test_the_meaning_of_each_column(db):
    load(db, DAYS[0], [("1", "a", 2, Decimal("2.55")), ("1", "a", 1, Decimal("0.001")), ("2", None, 1, 9)])
    load(db, DAYS[2], [("1", "a", 1, 1), ("C3", "a", -1, 2), ("4", "a", 1, 10), ("C5", "b", -1, 3)])
    assert [update_day(db, day) for day in (DAYS[2], DAYS[1], DAYS[0])] == [2, 0, 1]
    assert customers(db) == [("a", DAYS[0], DAYS[2], 2, Decimal("14.101")), ("b", DAYS[2], DAYS[2], 0, -3)]


def test_any_order_of_corrections_and_runs_ends_right(db):
    # Few names, so that invoices and customers collide between days.
    row = st.tuples(
        st.sampled_from(["1", "2", "3", "C1"]),
        st.sampled_from(["a", "b", "o'c", None]),
        st.integers(-5, 5),
        st.decimals(0, 20, places=3),
    )
    step = st.tuples(st.sampled_from(DAYS), st.none() | st.lists(row, max_size=5))

    @settings(derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=HealthCheck)
    @given(st.lists(step, min_size=6, max_size=20))
    def check(steps):
        db.execute("DELETE FROM sales; DELETE FROM customers; DELETE FROM customer_invoices")
        stale = []
        for day, rows in steps:
            stale = [other for other in stale if other != day]
            if rows is None:
                update_day(db, day)
            else:
                load(db, day, rows)
                stale.append(day)
            assert stale or wrong(db) == []
        for day in reversed(stale):
            update_day(db, day)
        assert wrong(db) == []

    check()


def test_days_run_at_once_while_files_are_corrected(warehouse, db):
    db.execute(f"ALTER DATABASE {db.info.dbname} SET default_transaction_isolation = 'repeatable read'")

    def correct_and_run(day):
        with psycopg.connect(warehouse, autocommit=True) as connection:
            for turn in range(10):
                load(connection, day, [(str(n % 7), f"c{(n + turn) % 9}", n, day.day) for n in range(turn + 1)])
                update_day(connection, day)

    def only_run(day):
        with psycopg.connect(warehouse, autocommit=True) as connection:
            for _ in range(10):
                update_day(connection, day)

    with ThreadPoolExecutor(8) as pool:
        for job in [pool.submit(work, day) for day in DAYS for work in (correct_and_run, only_run)]:
            job.result()
    assert len(customers(db)) == 9
    assert wrong(db) == []


def test_a_deleted_customer_is_rebuilt_from_all_days(db):
    for day in DAYS:
        load(db, day, [(str(day), "a", 1, 1)])
        update_day(db, day)
    db.execute("DELETE FROM customers")
    update_day(db, DAYS[1])
    assert customers(db) == [("a", DAYS[0], DAYS[-1], 4, 4)]


@pytest.mark.parametrize("analysed", [True, False])
def test_a_day_reads_little_of_a_long_history(db, analysed):
    buyers, days = 20, 1000
    db.execute(f"""
        INSERT INTO sales (sale_date, invoiced_at, stock_code, invoice_no, customer_id, quantity, unit_price)
        SELECT DATE '2012-01-01' + day, now(), 'A', day || '-' || buyer, buyer, 1, 1
        FROM generate_series(1, {days}) day, generate_series(1, {buyers}) buyer;
        INSERT INTO customer_invoices SELECT sale_date, customer_id, invoice_no, 1 FROM sales
    """)
    update_day(db, DAYS[1])
    if analysed:
        db.execute("ANALYZE")

    # Rows and index entries read. These counters are not reset while a transaction is open.
    read = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname ~ '^(sales|cust)'"
    with db.transaction():
        db.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        (before,) = db.execute(read).fetchone()
        assert update_day(db, date(2013, 6, 1)) == buyers
        (after,) = db.execute(read).fetchone()
    assert buyers <= after - before <= 15 * buyers
    assert wrong(db) == []


def test_removing_samples_leaves_the_real_customers(db):
    load(db, DAYS[0], [("SAMPLE-1", "SAMPLE-1", 1, 1), ("CSAMPLE-2", "a", -1, 5), ("9", "SAMPLE-2", 1, 1)])
    load(db, DAYS[1], [("1", "a", 1, 2), ("2", "b", 1, 3)])
    for day in DAYS:
        update_day(db, day)
    db.execute((SQL / "remove_samples.sql").read_text())
    db.execute((SQL.parents[1] / "sales/sql/remove_samples.sql").read_text())
    assert customers(db) == [("a", DAYS[1], DAYS[1], 1, 2), ("b", DAYS[1], DAYS[1], 1, 3)]
    assert wrong(db) == []


def test_the_dag_updates_its_business_day(db, airflow_db):
    from samples.customers.customers_dag import dag

    load(db, DAYS[0], [("1", "a", 1, 1)])
    load(db, DAYS[1], [("2", "b", 1, 1)])
    run = run_day(dag, DAYS[1])
    assert run.state == "success"
    assert customers(db) == [("b", DAYS[1], DAYS[1], 1, 1)]


def test_the_invariant_notices_what_is_wrong(db):
    class Stack:
        def sql(self, query):
            rows = db.cursor(row_factory=dict_row).execute(query)
            return [{name: "" if value is None else str(value) for name, value in row.items()} for row in rows]

    files = {day: sales_file(day) for day in DAYS}
    for day, content in files.items():
        rows = list(csv.reader(io.StringIO(content.decode())))[1:]
        db.cursor().executemany(
            "INSERT INTO sales VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s)",
            [(day, *row[:6], row[6].removesuffix(".0") or None, row[7]) for row in rows],
        )
    assert not invariant_holds(Stack(), files)
    for day in DAYS:
        update_day(db, day)
    assert_invariant(Stack(), files)
    assert not invariant_holds(Stack(), {DAYS[0]: sales_file(DAYS[0], seed=1)})
