"""Replaces one period of `revenue_7d` or `monthly_close`."""

from datetime import date
from pathlib import Path
from typing import Any

import stackkit

SQL = Path(__file__).with_name("sql")


def replace_period(connection: Any, table: str, day: date) -> None:
    """Do it in one transaction on a psycopg connection."""
    with connection.transaction():
        for name in ("lock", f"delete_{table}", f"insert_{table}"):
            cursor = connection.execute((SQL / f"{name}.sql").read_text(encoding="utf-8"), {"day": day})
        rows = cursor.fetchall()
    stackkit.record(
        revenue=sum(revenue for *_, revenue in rows),
        orders=sum(orders for _, orders, _ in rows),
        digest=stackkit.digest(rows),
    )
