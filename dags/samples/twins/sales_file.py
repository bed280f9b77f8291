"""Reads a sales file in the plainest way. A check that used the loader would share its bugs."""

import csv
import gzip
import io
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

COLUMNS = ["InvoiceNo", "StockCode", "Description", "Quantity", "UnitPrice", "CustomerID", "Country"]


def rows_in_file(name: str, content: bytes) -> list[tuple[Any, ...]]:
    text = (gzip.decompress(content) if name.endswith(".gz") else content).decode("utf-8-sig", "replace")
    rows = csv.DictReader(io.StringIO(text, newline=""))
    if not set(COLUMNS) <= set(rows.fieldnames or ()):
        raise ValueError(f"This check reads only plain CSV with commas, unlike {name}. Verify another day.")
    return [
        comparable([row[column] for column in COLUMNS])
        for row in ({**row, "CustomerID": row["CustomerID"].removesuffix(".0")} for row in rows)
    ]


def comparable(row: Iterable[Any]) -> tuple[Any, ...]:
    invoice, code, description, quantity, price, customer, country = row
    texts = (_ascii(value) for value in (invoice, code, description, customer, country))
    return (*texts, Decimal(quantity), Decimal(price))


def _ascii(value: str | None) -> str:
    """Other letters depend on the file's encoding, which the loader works out and this reader does not."""
    return (value or "").encode("ascii", "ignore").decode().strip()
