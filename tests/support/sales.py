"""Small sales files, and the invariant: `sales` equals the files and `customers` is its aggregate."""

import csv
import io
import random
from collections import Counter
from datetime import date, datetime, time, timedelta
from decimal import Decimal

HEADER = [
    "InvoiceNo",
    "StockCode",
    "Description",
    "Quantity",
    "InvoiceDate",
    "UnitPrice",
    "CustomerID",
    "Country",
]
PRODUCTS = [
    ("10001", "BLUE ENAMEL MUG", "2.55"),
    ("10002A", "TEA TOWELS, SET OF 3", "4.95"),
    ("10003", 'PHOTO FRAME 7"', "3.39"),
    ("10004", "PAPER CLIP", "0.001"),
    ("POST", "POSTAGE", "18.0"),
]

# One statement, so that both tables are read at the same instant.
WRONG_CUSTOMERS = """
WITH expected AS (
    SELECT customer_id, min(sale_date) AS first_seen, max(sale_date) AS last_seen,
        count(DISTINCT invoice_no) FILTER (WHERE left(invoice_no, 1) <> 'C') AS orders,
        sum(quantity * unit_price) AS revenue
    FROM sales WHERE customer_id IS NOT NULL GROUP BY customer_id
), found AS (SELECT customer_id, first_seen, last_seen, orders, revenue FROM customers)
SELECT 'expected' AS side, * FROM (TABLE expected EXCEPT TABLE found) missing
UNION ALL
SELECT 'found', * FROM (TABLE found EXCEPT TABLE expected) extra
ORDER BY customer_id, side
"""


def sales_file(day, seed=0):
    """30 rows in ten invoices: one is a cancellation and one has no customer."""
    rng = random.Random(f"{day}/{seed}")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(HEADER)
    for position, number in enumerate(sorted(rng.sample(range(100), 10))):
        cancelled = position == 3
        invoice = f"{'C' if cancelled else ''}{day:%y%m%d}{number:02}"
        customer = "" if position == 6 else f"{rng.randrange(12000, 12020)}.0"
        at = datetime.combine(day, time(8)) + timedelta(minutes=5 * number)
        country = rng.choice(["United Kingdom", "France"])
        for code, description, price in rng.choices(PRODUCTS, k=3):
            quantity = rng.randint(1, 24) * (-1 if cancelled else 1)
            writer.writerow([invoice, code, description, quantity, at, price, customer, country])
    return text.getvalue().encode()


def _rows_in_files(files):
    return Counter(
        (
            str(day),
            invoice,
            code,
            description,
            int(quantity),
            at,
            Decimal(price),
            who.removesuffix(".0"),
            country,
        )
        for day, content in files.items()
        for invoice, code, description, quantity, at, price, who, country in list(
            csv.reader(io.StringIO(content.decode()))
        )[1:]
    )


def _rows_in_sales(stack, days):
    listed = ",".join(date.isoformat(day) for day in days)
    rows = stack.sql(
        "SELECT sale_date::text, invoice_no, stock_code, description, quantity,"
        " to_char(invoiced_at, 'YYYY-MM-DD HH24:MI:SS') AS at, unit_price, customer_id, country"
        f" FROM sales WHERE sale_date = ANY('{{{listed}}}')"
    )
    return Counter(
        (day, invoice, code, description or "", int(quantity), at, Decimal(price), who or "", country or "")
        for day, invoice, code, description, quantity, at, price, who, country in map(dict.values, rows)
    )


def differences(stack, files):
    """What breaks the invariant, a line each. `files` maps days to their bytes."""
    expected, found = _rows_in_files(files), _rows_in_sales(stack, files)
    return [
        *(f"sales lacks {row}" for row in expected - found),
        *(f"sales should not have {row}" for row in found - expected),
        *(f"customers: {row}" for row in stack.sql(WRONG_CUSTOMERS)),
    ]


def invariant_holds(stack, files):
    return not differences(stack, files)


def assert_invariant(stack, files):
    wrong = differences(stack, files)
    assert not wrong, f"{len(wrong)} differences, among them:\n" + "\n".join(wrong[:20])
