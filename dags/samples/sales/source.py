"""The shop's daily file."""

from pathlib import Path

from stackkit import Column, Source

SALES = Source(
    "sales",
    "/sales/sales_%Y-%m-%d.csv",
    [
        Column("InvoiceNo", "invoice_no", "identifier"),
        Column("StockCode", "stock_code", "identifier"),
        Column("Description", "description", required=False),
        Column("Quantity", "quantity", "integer"),
        Column("InvoiceDate", "invoiced_at", "timestamp"),
        Column("UnitPrice", "unit_price", "decimal"),
        Column("CustomerID", "customer_id", "identifier", required=False),
        Column("Country", "country"),
    ],
    table="sales",
    partition="sale_date",
    period_column="invoiced_at",
    total="quantity * unit_price",
    checks=[Path(__file__).parent / "sql" / "no_samples_outside.sql"],
    encoding="cp1252",  # What the shop's Excel saves. UTF-8 and UTF-16 are recognised all the same.
    closed_days_setting="SALES_CLOSED_DAYS",
)
