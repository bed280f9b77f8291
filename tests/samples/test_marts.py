"""The tasks of `marts`, on real Postgres."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from threading import Barrier

import psycopg
import pytest

from samples.marts.catalog import Table
from samples.marts.statements import full_name, statements
from support.one_day import run_day

DAY = date(2015, 3, 2)
TABLE = Table("order", "SELECT 1 AS a, 2 AS b", ["a", "b"], [], False, [], [])


@pytest.fixture
def db(warehouse):
    with psycopg.connect(warehouse, autocommit=True) as connection:
        yield connection


def run(db, step, table, day=DAY):
    with db.transaction():
        for statement in statements(step, table):
            cursor = db.execute(statement, {"table": full_name(table), "day": str(day)})
    return cursor


def test_the_dag_builds_from_nothing_and_again(db, airflow_db):
    from samples.marts.marts_dag import HERE, dag

    def build():
        done = run_day(dag, DAY)
        assert done.state == "success"
        return {task.state for task in done.get_task_instances() if task.task_id.endswith(".create")}

    def summary():
        return db.execute("SELECT * FROM marts.daily_summary ORDER BY is_sample").fetchall()

    db.execute("""
        INSERT INTO sales (sale_date, invoiced_at, invoice_no, stock_code, quantity, unit_price, country)
        VALUES
            ('2015-03-02', now(), '1', 'A', 2, 5, 'France'),
            ('2015-03-02', now(), '1', 'B', 1, 3, 'France'),
            ('2015-03-02', now(), 'C2', 'A', -1, 5, 'Spain'),
            ('2015-03-02', now(), 'SAMPLE-1', 'S', 1, 1, NULL),
            ('2015-03-03', now(), '3', 'A', 1, 100, 'France')
    """)
    assert build() == {"success"}
    assert summary() == [(DAY, False, 2, 1, 8, "A", 5), (DAY, True, 0, 1, 1, "S", 1)]

    db.execute("UPDATE sales SET unit_price = 30 WHERE stock_code = 'B'")
    assert build() == {"skipped"}
    assert summary() == [(DAY, False, 2, 1, 35, "B", 30), (DAY, True, 0, 1, 1, "S", 1)]

    db.execute((HERE / "sql/remove_samples.sql").read_text())
    assert summary() == [(DAY, False, 2, 1, 35, "B", 30)]


def test_days_create_and_insert_at_once(warehouse, db):
    days = [date(2015, 3, 1 + n % 4) for n in range(8)]
    together = Barrier(len(days), timeout=60)

    def build(day):
        with psycopg.connect(warehouse, autocommit=True) as connection:
            for step in ("create", "insert"):
                together.wait()
                run(connection, step, TABLE, day)

    with ThreadPoolExecutor(len(days)) as pool:
        list(pool.map(build, days))
    assert db.execute('SELECT * FROM marts."order" ORDER BY day').fetchall() == [(day, 1, 2) for day in days[:4]]


def test_columns_are_matched_by_name(db):
    run(db, "create", TABLE)
    run(db, "insert", replace(TABLE, query="SELECT 2 AS b, 1 AS a", columns=["b", "a"]))
    assert db.execute('SELECT a, b FROM marts."order"').fetchall() == [(1, 2)]


def test_a_query_reaches_postgres_as_written(db):
    from airflow.sdk import DAG

    from samples.marts.tasks import add_tasks

    query = "SELECT '%s;\n' AS a, 7 % 4 AS \"b%\", '{{1},{2}}'::int[] AS c -- the end"
    with DAG("odd", user_defined_macros={"business_day": lambda: DAY}) as dag:
        add_tasks([replace(TABLE, query=query, columns=["a", "b%", "c"], checks=["a LIKE '%s%'"])])
    for step in ("create", "insert", "check"):
        task = dag.get_task(f"order.{step}")
        task.render_template_fields({})
        task.execute({})
    assert db.execute('SELECT * FROM marts."order"').fetchall() == [(DAY, "%s;\n", 3, [[1], [2]])]


@pytest.mark.parametrize(
    ("changes", "passes"),
    [
        ({"checks": ["a < b"]}, True),
        ({"checks": ["a < b", "a > b"]}, False),
        ({"checks": ["a > NULL"]}, False),
        ({"query": "SELECT 1 AS a, 2 AS b WHERE false"}, False),
        ({"query": "SELECT 1 AS a, 2 AS b WHERE false", "allow_empty": True, "checks": ["a < b"]}, True),
    ],
)
def test_checks(db, changes, passes):
    table = replace(TABLE, **changes)
    run(db, "create", table)
    run(db, "insert", table)
    assert all(run(db, "check", table).fetchone()) is passes
