"""Migrations and sources, against real databases."""

import json
import time

import psycopg
import pytest
import redis
from airflow.models import Connection, Variable

from stackops import migrations
from stackops.celery import roster
from support.checking import check, command, dag, database, unchecked
from support.containers import container, image
from support.isolation import ROOT
from support.metadata import URL_SETTING, for_sqlalchemy
from support.waiting import wait_until

TABLE = "CREATE TABLE orders (day date NOT NULL, amount numeric, id int GENERATED ALWAYS AS IDENTITY)"


def source(tasks="s.wait() >> s.load()", schedule="daily()", path="/o_%Y-%m-%d.csv", column="amount", **options):
    fields = {"table": '"orders"', "partition": '"day"'} | options
    arguments = ", ".join(f"{name}={value}" for name, value in fields.items())
    declaration = f'from pathlib import Path\ns = Source("orders", "{path}", [Column("A", "{column}")], {arguments})'
    return declaration + dag("orders", tasks, schedule)


class Warehouses:
    def __init__(self, urls, folder):
        self.urls, self.folder = urls, folder
        (folder / "migrations").mkdir()

    def write(self, name, text):
        (self.folder / "migrations" / name).write_text(text)

    def migrate(self):
        for url in self.urls:
            migrations.migrate(url, [ROOT / "src/stackkit", self.folder])

    def by_hand(self, statement):
        with psycopg.connect(self.urls[0]) as connection:
            connection.execute(statement)

    def tables(self):
        with psycopg.connect(self.urls[0]) as real, psycopg.connect(self.urls[1]) as scratch:
            query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"
            return [each.execute(query).fetchall() for each in (real, scratch)]


@pytest.fixture
def warehouses(new_database, dags, monkeypatch):
    made = Warehouses([new_database(migrated=False) for _ in range(2)], dags())
    for name, url in zip(("WAREHOUSE", "WAREHOUSE_TEST"), made.urls, strict=True):
        monkeypatch.setenv(f"AIRFLOW_CONN_{name}", url)
    made.migrate()
    return made


def test_a_new_source_is_tried_on_its_new_table_and_nothing_stays(warehouses, dags):
    before = warehouses.tables()
    warehouses.write("100_orders.sql", TABLE)
    assert unchecked(dags(a=source(total='"amount"')), database()) == ""
    assert "column 'amont', which orders lacks. Did you mean 'amount'?" in str(
        *check(dags(a=source(column="amont")), database())
    )
    assert warehouses.tables() == before


def test_a_bad_migration_and_an_edited_one(warehouses, dags):
    folder = dags(a=source())
    warehouses.write("100_orders.sql", f"-- Orders\n{TABLE};\nCRATE INDEX ON orders (day)")
    (finding,) = check(folder, database())
    assert (finding.kind, finding.file) == ("migration", "dags/migrations/100_orders.sql")
    assert finding.problem.endswith('syntax error at or near "CRATE" (line 3)')
    assert "Whether the migrations run. The stack is not running." in unchecked(folder)

    warehouses.write("100_orders.sql", TABLE)
    warehouses.migrate()
    warehouses.write("100_orders.sql", f"{TABLE}; CREATE INDEX ON orders (day)")
    (finding,) = check(folder, database())
    assert "was edited after it had run" in finding.problem and "new migration" in finding.fix


CHECK = '[Path(__file__).with_name("check.sql")]'


@pytest.mark.long
@pytest.mark.parametrize("applied", [False, True])
@pytest.mark.parametrize(
    ("table", "text", "said"),
    [
        (TABLE, source(table='"Orders"'), "no such table"),
        (TABLE, source(table='"no_schema.orders"'), "no such table"),
        (TABLE, source(partition='"date"'), "column 'date', which orders lacks"),
        (TABLE[:-1] + ", note text NOT NULL)", source(), "does not fill the column 'note'"),
        (TABLE, source(total='"amount * price"'), 'a total that cannot run: column "price" does not exist'),
        (TABLE, source(checks=CHECK), 'dags/check.sql, that cannot run: column "price" does not exist'),
        (TABLE, source(schedule="hourly()", path="/o_%Y-%m-%d_%H.csv"), "partition 'day' is a date"),
    ],
    ids=["capitals", "schema", "partition", "not null", "total", "check", "hourly"],
)
def test_a_source_that_does_not_fit_its_table(warehouses, dags, table, text, said, applied):
    warehouses.write("100_orders.sql", table)
    (dags() / "check.sql").write_text("SELECT 1 FROM orders WHERE day = %(period)s AND price < 0;\n")
    if applied:
        warehouses.migrate()
    (finding,) = check(dags(a=text), database())
    assert (finding.kind, finding.file, finding.task) == ("source", "dags/a.py", "load")
    assert said in finding.problem


@pytest.mark.long
def test_tables_that_no_migration_makes(warehouses, dags):
    assert "a task may create it" in unchecked(dags(a=source("names() >> s.load()")), database())
    warehouses.by_hand(TABLE)
    assert unchecked(dags(a=source()), database()) == ""
    warehouses.write("100_other.sql", TABLE.replace("orders", "other"))
    assert unchecked(dags(a=source()), database()) == ""
    (dags() / "check.sql").write_text("TABLE orders")
    assert "Whether the source orders has a check" in unchecked(
        dags(a=source(table='"other"', checks=CHECK)), database()
    )


@pytest.mark.long
def test_no_statement_of_a_check_or_a_migration_is_kept(warehouses, dags):
    warehouses.write("100_orders.sql", TABLE)
    before = warehouses.tables()
    (dags() / "check.sql").write_text("SELECT 1; COMMIT; CREATE TABLE kept (id int)")
    assert "multiple commands" in unchecked(dags(a=source(checks=CHECK)), database())
    warehouses.write("101_two_steps.sql", "CREATE TABLE a (id int); COMMIT; CREATE TABLE b (id int)")
    assert unchecked(dags(), database()).startswith("dags/migrations/101_two_steps.sql: Whether it and the later")
    assert warehouses.tables() == before


@pytest.mark.long
def test_a_source_with_a_database_of_its_own(warehouses, dags, new_database, monkeypatch):
    folder = dags(a=source(warehouse_conn_id='"other"'))
    monkeypatch.setenv("AIRFLOW_CONN_OTHER", url := new_database(migrated=False))
    assert "lacks the ledger's tables" in str(*check(folder, database()))
    monkeypatch.setenv("AIRFLOW_CONN_OTHER", f"{url}_gone")
    assert "The connection other cannot be used" in unchecked(folder, database())


def test_what_needs_no_database(dags):
    folder = dags(a=source("s.load() >> s.write_archive()", checks=CHECK, archive='"o/%Y-%m-%d.parquet"'))
    (folder / "migrations").mkdir()
    (folder / "migrations/100_latin.sql").write_bytes(b"-- caf\xe9")
    missing, archive, encoding = check(folder)
    assert "has the check dags/check.sql, but there is no such file" in missing.problem
    assert archive.fix == "Put the source's check() after archive."
    assert (encoding.kind, encoding.file) == ("migration", "dags/migrations/100_latin.sql")


def joins(server):
    try:
        roster.OwnEntry(server, roster.Worker("far", ["gpu"], remote=True)).renew()
        roster.OwnEntry(server, roster.Worker("off", ["night"], remote=True, seen=time.time())).leave()
    except redis.ConnectionError:
        return False
    return True


@pytest.fixture
def running(metadata):
    """The settings of a stack with a remote worker for the queue gpu, and a stopped one for night."""
    with container(image("redis"), "redis-server", "--protected-mode", "no", ports=[6379]) as server:
        url = f"redis://127.0.0.1:{server.port(6379)}/0"
        wait_until(lambda: joins(redis.Redis.from_url(url)), "Redis")
        yield {URL_SETTING: for_sqlalchemy(metadata.url), "AIRFLOW__CELERY__BROKER_URL": url}


@pytest.mark.long
def test_the_command_asks_the_servers_and_json_carries_everything(running, metadata, warehouses, dags):
    metadata.session.add_all([Connection("crm", "http"), Variable(key="queue", val="gpu")])
    metadata.session.commit()
    warehouses.write("100_orders.sql", "CRATE TABLE orders ()")
    (config := dags().parent / "config").mkdir()
    (config / "airflow_settings.yaml").write_text("airflow: {connections: [{conn_id: new, conn_uri: '${SECRET}'}]}")
    tasks = [f'SQL(task_id="{name}", conn_id="{name}", sql="SELECT 1")' for name in ("crm", "new", "erp")]
    tasks += [
        f"names.override(queue={queue})()" for queue in ('Variable.get("queue")', '"mine"', '"nobodys"', '"night"')
    ]
    done = command(dags(a=source(), b=dag("b", ", ".join(tasks))), "--json", WORKER_QUEUES="default,mine", **running)
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    found = [(each["kind"], each["task"]) for each in result["findings"]]
    assert found == [("connection", "erp"), ("queue", "names__2"), ("migration", None)]
    assert [each["kind"] for each in result["unchecked"]] == ["source"]

    done = command(dags())
    assert done.returncode == 0, done.stdout
    assert "Not checked:\n  dags/b.py: Whether it loads" in done.stdout


@pytest.mark.long
def test_our_own_dags_pass_with_nothing_left_unchecked(running, new_database):
    urls = {f"AIRFLOW_CONN_{name}": new_database(migrated=False) for name in ("WAREHOUSE", "WAREHOUSE_TEST")}
    for _ in ("before the migrations", "after them"):
        done = command(**running, **urls)
        assert done.stdout.startswith("No findings in "), done.stdout + done.stderr
        for url in urls.values():
            migrations.migrate(url, [ROOT / "src/stackkit", ROOT / "dags"])
