"""A source of the tests' own, so that the intake is tested without the samples."""

import asyncio
import hashlib
import json
from datetime import UTC, date, datetime, time
from types import SimpleNamespace

import psycopg
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import TaskDeferred

import stackkit
from stackkit.intake import ledger, versions
from stackkit.intake.choosing import accept
from stackkit.intake.load import load
from stackkit.intake.reading import Column
from stackkit.intake.reruns import rerun_for
from stackkit.intake.source import Source
from stackkit.intake.waiting import FileTrigger
from stackkit.intake.watch import SourceWatcher
from stackkit.periods import Cadence

DAILY = Cadence("0 0 * * *")
OLD = 200_000  # The age, in seconds, of a file that has long been at rest.

ORDERS = Source(
    "orders",
    "/sales/orders_%Y-%m-%d.csv",
    [Column("Item", "item"), Column("Amount", "amount", "decimal")],
    "orders",
    partition="day",
    total="amount",
    closed_days_setting="ORDERS_CLOSED_DAYS",
)
DAY = date(2012, 3, 1)
NAME = f"orders_{DAY}.csv"


def create_orders(dsn):
    query(dsn, "CREATE TABLE orders (day date, item text, amount numeric)")


def orders_file(*amounts):
    return ("Item,Amount\n" + "".join(f"tea,{amount}\n" for amount in amounts)).encode()


def checksum_file(content):
    return f"{hashlib.sha256(content).hexdigest()}  orders.csv\n".encode()


def period_of(day):
    return DAILY.period_at(datetime.combine(day, time(), UTC))


def load_day(day, source=ORDERS):
    with ledger.connect("warehouse") as db:
        return load(db, source, period_of(day), ("orders", "a run"))


def watch(source=ORDERS, day=DAY, watcher=None):
    """One round of the keeper's, for one day."""
    with ledger.connect("warehouse") as db:
        result = (watcher or SourceWatcher("orders")).look(db, [source.location.expected(period_of(day))])
    if result.error:
        raise result.error


def changes(source=ORDERS, day=DAY, failed=False):
    """The re-runs that a round asks for."""
    watch(source, day)
    with ledger.connect("warehouse") as db:
        entries = ledger.entries(db, source.location.expected(period_of(day)))
    return list(filter(None, [rerun_for(entries, failed, datetime.now(UTC))]))


def kept(source=ORDERS, day=DAY):
    with ledger.connect("warehouse") as db:
        return versions.of(db, source.location.expected(period_of(day)))


def choose(version, source=ORDERS, day=DAY):
    with ledger.connect("warehouse") as db:
        accept(db, source.location.expected(period_of(day)), version and version.id)


def query(dsn, statement):
    with psycopg.connect(dsn) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def amounts(dsn):
    return [amount for (amount,) in query(dsn, "SELECT amount FROM orders ORDER BY day, amount")]


def outcomes(dsn):
    return [outcome for (outcome,) in query(dsn, "SELECT outcome FROM intake_ledger ORDER BY id")]


class Store(dict):
    set = dict.__setitem__


class Task:
    """Plays Airflow's part for one instance of the sensor."""

    def __init__(self, day=DAY, source=ORDERS, **options):
        with DAG("orders", **stackkit.daily()) as dag:
            self.sensor = source.wait(poke_interval=0.05, **options)
        start = period_of(day).start
        self.context = {
            "dag": dag,
            "run_id": "a run",
            "dag_run": SimpleNamespace(logical_date=start, run_after=start),
            "ti": SimpleNamespace(max_tries=2),
            "task_state_store": Store(),
        }

    def start(self):
        return self.sensor.execute(self.context)

    def defer(self):
        with pytest.raises(TaskDeferred) as deferred:
            self.start()
        _, arguments = deferred.value.trigger.serialize()
        return FileTrigger(**json.loads(json.dumps(arguments)))

    def resume(self, trigger):
        async def events():
            return [event async for event in trigger.run()]

        (event,) = asyncio.run(events())
        return self.sensor.execute_complete(self.context, event.payload)
