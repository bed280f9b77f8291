"""Sales files of the size of a real shop's day."""

import csv
import io
import random
from datetime import date, datetime, time, timedelta

from support.sales import HEADER

INVOICES, LINES = 100, 20
CUSTOMERS, PRODUCTS = 4000, 3000


def sales_file(day: date, version: int = 0) -> bytes:
    rng = random.Random(f"{day}/{version}")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(HEADER)
    for number in range(INVOICES):
        invoice, at = f"{day:%y%m%d}{number:02}", datetime.combine(day, time(8)) + timedelta(minutes=5 * number)
        customer = f"{12000 + rng.randrange(CUSTOMERS)}.0"
        for product in rng.sample(range(PRODUCTS), LINES):
            what = [10000 + product, f"ENAMEL MUG, PATTERN {product}", rng.randint(1, 24)]
            writer.writerow([invoice, *what, at, f"{0.25 + product / 100:.2f}", customer, "United Kingdom"])
    return text.getvalue().encode()
