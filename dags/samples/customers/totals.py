"""Swaps one day's share of `customers` for what `sales` now holds for that day."""

from datetime import date
from pathlib import Path
from typing import Any

import stackkit

SQL = Path(__file__).with_name("sql")


def update_day(connection: Any, day: date) -> int:
    """Do it in one transaction on a psycopg connection, and return how many customers it concerned."""

    def run(name: str, **values: Any) -> Any:
        return connection.execute((SQL / f"{name}.sql").read_text(encoding="utf-8"), values or None)

    with connection.transaction():
        # Each statement must see what the last holder of the lock wrote, whatever the server's default.
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        run("lock")
        rows = run("subtract_day", day=day).fetchall() + run("add_day", day=day).fetchall()
        customers = sorted({customer for (customer,) in rows})
        run("settle", customers=customers)
        share = run("share_of_day", day=day).fetchall()
    stackkit.record(
        customers=len({customer for customer, *_ in share}),
        revenue=sum(revenue for *_, revenue in share),
        digest=stackkit.digest(share),
    )
    return len(customers)
