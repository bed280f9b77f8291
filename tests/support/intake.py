"""A source of the tests' own, so that the intake is tested without the samples."""

import hashlib
from datetime import UTC, date, datetime, time

import psycopg

from stackkit.intake import ledger
from stackkit.intake.load import load
from stackkit.intake.reading import Column
from stackkit.intake.source import Source
from stackkit.periods import Cadence

DAILY = Cadence("0 0 * * *")
OLD = 3600  # The age, in seconds, of a file that has long been at rest.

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
        return load(db, source, period_of(day), "sftp_default", ("orders", "a run"))


def query(dsn, statement):
    with psycopg.connect(dsn) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def amounts(dsn):
    return [amount for (amount,) in query(dsn, "SELECT amount FROM orders ORDER BY day, amount")]


def outcomes(dsn):
    return [outcome for (outcome,) in query(dsn, "SELECT outcome FROM intake_ledger ORDER BY id")]
