"""Replaces one day of `traffic`."""

from datetime import date, datetime
from pathlib import Path
from typing import Any

import stackkit

SQL = Path(__file__).with_name("sql")


def summarise_day(connection: Any, day: date, start: datetime, end: datetime) -> int:
    """Do it in one transaction on a psycopg connection, and return the number of rows written."""
    values = {"day": day, "start": start, "end": end}
    with connection.transaction():
        for name in ("lock", "delete_day", "insert_day"):
            cursor = connection.execute((SQL / f"{name}.sql").read_text(encoding="utf-8"), values)
        rows = cursor.fetchall()
    stackkit.record(events=sum(events for events, *_ in rows), digest=stackkit.digest(rows))
    return len(rows)
