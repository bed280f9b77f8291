"""Edits and digests on the real stack: a file of sales, a total of each day, and a report that reads only the total."""

import json
import secrets
import shutil

import pytest

from support.following import settle, times_run
from support.waiting import wait_until

pytestmark = pytest.mark.long

DAYS = ("2016-03-01", "2016-03-02")
HEAD = """
from pathlib import Path

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, task

import stackkit

NEVER = {"first_day": "2999-01-01", "deadline": None, "default_args": {"retries": 0}, "is_paused_upon_creation": False}
"""
FILES = {
    "sales_dag.py": HEAD
    + """
columns = [stackkit.Column("Amount", "amount", "integer"), stackkit.Column("Note", "note")]
source = stackkit.Source("NAME_sales", "/sales/NAME_%Y-%m-%d.csv", columns, table="NAME_sales", partition="day")
with DAG("NAME_sales", **stackkit.daily(**NEVER)):
    source.wait() >> source.load() >> source.check()
""",
    "total_dag.py": HEAD
    + """
from NAME.gate import wait_while_closed

with DAG("NAME_total", **stackkit.daily(**NEVER)):

    @task
    def add_up():
        with PostgresHook("warehouse").get_conn() as connection:
            wait_while_closed(connection)
            query = Path(__file__).with_name("total.sql").read_text()
            rows = connection.execute(query, {"day": stackkit.business_day()}).fetchall()
        stackkit.record(rows=len(rows), total=rows[0][0], digest=stackkit.digest(rows))

    stackkit.wait_for("NAME_sales") >> add_up()
""",
    "gate.py": """
import time


def wait_while_closed(connection):
    while connection.execute("SELECT 1 FROM NAME_gate").fetchone():
        time.sleep(0.5)
""",
    "total.sql": """INSERT INTO NAME_total SELECT day, sum(amount) FROM NAME_sales WHERE day = %(day)s GROUP BY day
ON CONFLICT (day) DO UPDATE SET value = excluded.value RETURNING value
""",
    "report_dag.py": HEAD
    + """
with DAG("NAME_report", **stackkit.daily(**NEVER)):
    stackkit.wait_for("NAME_total") >> SQLExecuteQueryOperator(task_id="write", conn_id="warehouse", sql="report.sql")
""",
    "report.sql": """INSERT INTO NAME_report SELECT day, value + 1 FROM NAME_total WHERE day = '{{ ds }}'
ON CONFLICT (day) DO UPDATE SET value = excluded.value
""",
}
TABLES = """
CREATE TABLE NAME_sales (day date, amount int, note text);
CREATE TABLE NAME_total (day date PRIMARY KEY, value bigint);
CREATE TABLE NAME_report (day date PRIMARY KEY, value bigint);
CREATE TABLE NAME_gate (closed bool);
"""


class Pipeline:
    def __init__(self, stack):
        self.stack, self.name = stack, f"shop_{secrets.token_hex(3)}"
        self.folder = stack.dags / self.name
        self.sales, self.total, self.report = self.dags = [
            f"{self.name}_{each}" for each in ("sales", "total", "report")
        ]

    def sql(self, query):
        return self.stack.sql(query.replace("NAME", self.name))

    def send(self, day, amount, note="mug"):
        self.stack.upload(f"{self.name}_{day}.csv", f"Amount,Note\n{amount},{note}\n5,cup\n")

    def edit(self, file, old, new):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def listed(self):
        periods = self.stack.api.get("/stale", prefix="/stackkit")["periods"]
        return [each for each in periods if each["dag_id"] in self.dags]

    def wait_for_outdated(self, dag_id, days, *files):
        """And nothing else is listed."""
        wanted = [(dag_id, day, "outdated", [f"dags/{self.name}/{file}" for file in files]) for day in days]
        wait_until(
            lambda: [(each["dag_id"], each["day"], each["state"], each["changed"]) for each in self.listed()] == wanted,
            lambda: f"{wanted}, not {self.listed()}",
            interval=1,
        )

    def runs(self, day=DAYS[0]):
        settle(self.stack, self.dags, *DAYS)
        now, before = times_run(self.stack, self.dags, day), self.before.get(day, [0, 0, 0])
        return [now[dag_id][1] - earlier for dag_id, earlier in zip(self.dags, before, strict=True)]

    def run_id(self, dag_id, day=DAYS[0]):
        return self.stack.periods(dag_id, day)[0]["run_id"]

    def cell(self, dag_id, day=DAYS[0]):
        return self.stack.api.get("/pipelines/api/cell", prefix="/stackkit", dag_id=dag_id, day=day)["runs"][0]

    def assert_equal_to_plain_sql(self, total):
        found = self.sql(
            "SELECT day, t.value, r.value AS report FROM NAME_total t JOIN NAME_report r USING (day) ORDER BY 1"
        )
        expected = f"SELECT day, {total} AS value, {total} + 1 AS report FROM NAME_sales GROUP BY day ORDER BY 1"
        assert (len(found), found) == (len(DAYS), self.sql(expected))


@pytest.fixture(scope="module")
def pipeline(stack):
    shop = Pipeline(stack)
    shop.sql(TABLES)
    shop.folder.mkdir()
    for name, text in sorted(FILES.items(), key=lambda each: each[0].endswith("_dag.py")):
        (shop.folder / name).write_text(text.replace("NAME", shop.name))
    try:
        for day in DAYS:
            shop.send(day, 10)
        for dag_id in shop.dags:
            stack.wait_for_dag(dag_id)
        stack.cli("backfill", shop.sales, "--from", DAYS[0], "--to", DAYS[-1], "--downstream")
        yield shop
    finally:
        shutil.rmtree(shop.folder)


@pytest.fixture
def shop(pipeline):
    """Each test finds all days right, and counts the runs from there. The one that changes the total comes last."""
    pipeline.before = {}
    pipeline.before = {day: pipeline.runs(day) for day in DAYS}
    assert pipeline.listed() == []
    yield pipeline
    pipeline.sql("DELETE FROM NAME_gate")


def test_a_cascade_stops_at_the_same_digest_but_not_after_a_clear(stack, shop):
    def wait_for_runs(expected):
        wait_until(lambda: shop.runs()[0] == expected[0], "the run of sales", timeout=240, interval=1)
        assert (shop.runs(), shop.listed()) == (expected, []), [shop.cell(dag_id) for dag_id in shop.dags]
        shop.assert_equal_to_plain_sql("sum(amount)")

    shop.send(DAYS[0], 10, note="a blue mug")
    wait_for_runs([1, 1, 0])
    cell = shop.cell(shop.total)
    assert (cell["facts"][0]["values"]["total"], cell["ran_again"]["who"]) == (15, "keeper")

    stack.clear(shop.sales, shop.run_id(shop.sales))
    wait_for_runs([2, 2, 1])

    shop.send(DAYS[0], 1100, note="a blue mug")
    wait_for_runs([3, 3, 2])


def test_a_harmless_change_a_later_one_and_taking_that_back(stack, shop):
    shop.edit("gate.py", "0.5", "0.4")
    shop.wait_for_outdated(shop.total, DAYS, "gate.py")
    assert "no longer outdated: 2." in stack.cli("harmless", shop.total).stdout
    assert shop.listed() == []

    shop.edit("total.sql", "sum(amount)", "max(amount)")
    shop.wait_for_outdated(shop.total, DAYS, "total.sql")
    shop.edit("total.sql", "max(amount)", "sum(amount)")
    shop.wait_for_outdated(shop.total, [])
    assert shop.runs() == [0, 0, 0]


def test_an_edit_in_the_middle_of_a_task_shows_even_after_it_is_taken_back(stack, shop):
    shop.sql("INSERT INTO NAME_gate VALUES (true)")
    stack.clear(shop.total, run_id := shop.run_id(shop.total))
    at_the_gate = f"SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT 1 FROM {shop.name}_gate'"
    wait_until(lambda: stack.sql(at_the_gate), lambda: f"the task: {stack.task_states(shop.total, run_id)}", interval=1)
    shop.edit("total.sql", "sum(amount)", "max(amount)")
    shop.sql("DELETE FROM NAME_gate")
    assert stack.finish(shop.total, run_id) == "success"
    shop.edit("total.sql", "max(amount)", "sum(amount)")

    shop.wait_for_outdated(shop.total, DAYS[:1])
    stack.cli("backfill", shop.total, "--stale")
    shop.assert_equal_to_plain_sql("sum(amount)")
    assert shop.listed() == []


def test_a_changed_query_marks_its_dags_days_and_a_reformat_marks_none(stack, shop):
    # Edits are seen in their order, so the reformats have been read by the time that the real change shows.
    shop.edit("report.sql", "INSERT INTO", "-- One more than the total.\ninsert   into")
    shop.edit("sales_dag.py", "columns = [", "# The file has two.\ncolumns = [\n    ")
    shop.edit("total.sql", "sum(amount)", "sum(amount) * 2")
    shop.wait_for_outdated(shop.total, DAYS, "total.sql")
    listed = stack.cli("stale", shop.total, check=False)
    assert listed.returncode == 1
    assert (
        f"{DAYS[0]} to {DAYS[1]} outdated: Its code has changed since it ran: dags/{shop.name}/total.sql."
        in listed.stdout
    )
    assert shop.runs() == [0, 0, 0]

    stack.cli("backfill", shop.total, "--stale")

    assert [shop.runs(day) for day in DAYS] == [[0, 1, 1]] * 2
    shop.assert_equal_to_plain_sql("sum(amount) * 2")
    assert shop.listed() == []
    assert json.loads(stack.cli("stale", shop.total, "--json").stdout)["ok"]
