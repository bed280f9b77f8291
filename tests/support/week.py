"""A week of sales files: the real ones in the folder that SALES_WEEK_DIR names, or else made up, for May 2012."""

import csv
import io
import os
from datetime import date
from decimal import Decimal
from pathlib import Path

from support.sales import sales_file


def week_of_sales():
    if folder := os.environ.get("SALES_WEEK_DIR"):
        real = {date.fromisoformat(path.stem[6:]): path.read_bytes() for path in Path(folder).glob("sales_*.csv")}
        assert real, f"{folder} has no sales_YYYY-MM-DD.csv"
        return real
    days = [date(2012, 5, number) for number in (7, 8, 9, 10, 11, 13)]  # The shop is closed on Saturday.
    return {day: sales_file(day) for day in days}


def rows_in(files):
    return sorted(
        (
            str(day),
            row["InvoiceNo"],
            row["StockCode"],
            row["Description"].strip(),
            int(row["Quantity"]),
            Decimal(row["UnitPrice"]),
            row["CustomerID"].removesuffix(".0"),
            row["Country"],
        )
        for day, content in files.items()
        for row in csv.DictReader(io.StringIO(content.decode()))
    )


def rows_loaded(stack, files):
    rows = stack.sql(
        "SELECT sale_date, invoice_no, stock_code, description, quantity, unit_price, customer_id, country"
        f" FROM sales WHERE sale_date BETWEEN '{min(files)}' AND '{max(files)}'"
    )
    return sorted(
        (day, invoice, code, description.strip(), int(quantity), Decimal(price), customer, country)
        for day, invoice, code, description, quantity, price, customer, country in map(dict.values, rows)
    )
