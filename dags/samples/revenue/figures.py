"""Replaces one period of `revenue_7d` or `monthly_close`."""

from datetime import date
from pathlib import Path
from typing import Any

SQL = Path(__file__).with_name("sql")


def replace_period(connection: Any, table: str, day: date) -> None:
    """Do it in one transaction on a psycopg connection."""
    with connection.transaction():
        for name in ("lock", f"delete_{table}", f"insert_{table}"):
            connection.execute((SQL / f"{name}.sql").read_text(encoding="utf-8"), {"day": day})
