"""What the files hold. The same period always gives the same bytes, and every identifier is marked."""

import csv
import io
import random
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta

SALES_HEADER = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country"
EVENTS_HEADER = "event_id,occurred_at,visitor_id,page,event_type"

PRODUCTS = [
    ("S1001", "BLUE ENAMEL MUG", "2.55"),
    ("S1002", "TEA TOWELS, SET OF 3", "4.95"),
    ("S1003", 'OAK PHOTO FRAME 7"', "6.75"),
    ("S1004", "BEESWAX CANDLE", "1.25"),
    ("S1005", "STRIPED PAPER BAGS", "0.42"),
    ("S1006", "CAFÉ WALL CLOCK", "12.75"),
    ("S1007", "LINEN APRON", "8.5"),
    ("S1008", "BRASS COAT HOOK", "1.65"),
    ("S1009", "GLASS STORAGE JAR", "3.39"),
    ("S1010", "WOOL PICNIC RUG", "24.95"),
    ("S1011", "SEED TIN", "2.1"),
    ("S1012", "BIRTHDAY CARD", "0.85"),
]
COUNTRIES = ["United Kingdom"] * 8 + ["France", "Germany", "Netherlands", "Spain", "Norway"]
PAGES = {"/": 8, "/products": 6, "/search": 3, "/basket": 2, "/checkout": 1}
EVENT_TYPES = {"view": 7, "click": 3}
CUSTOMERS = 300
GAP_CHANCE = 0.12


def sales(day: date) -> bytes:
    rng = random.Random(f"sales {day}")
    rows = []
    minutes = sorted(rng.sample(range(8 * 60, 19 * 60), rng.randint(50, 90)))
    for number, minute in enumerate(minutes, 1):
        cancelled = rng.random() < 0.06
        invoice = f"{'C' if cancelled else ''}SAMPLE-{day:%Y%m%d}-{number:03}"
        at = datetime.combine(day, time()) + timedelta(minutes=minute)
        buyer = int(CUSTOMERS * rng.random() ** 2)  # A few regulars, and many who come rarely.
        customer = "" if rng.random() < 0.1 else f"SAMPLE-{buyer:04}"
        country = COUNTRIES[buyer % len(COUNTRIES)]
        for code, description, price in rng.sample(PRODUCTS, 1 if cancelled else rng.randint(1, 8)):
            quantity = rng.choice([1, 1, 2, 3, 4, 6, 12, 24]) * (-1 if cancelled else 1)
            rows.append([invoice, code, description, quantity, at, price, customer, country])
    return _csv(SALES_HEADER, rows)


def web_events(hour: datetime) -> bytes | None:
    """The file for an hour in UTC, or None if that hour is a gap."""
    rng = random.Random(f"web_events {hour:%Y-%m-%dT%H}")
    if rng.random() < GAP_CHANCE:
        return None
    seconds = sorted(rng.sample(range(3600), rng.randint(20, 60) * (3 if 8 <= hour.hour < 22 else 1)))
    rows = [
        [
            f"SAMPLE-{hour:%Y%m%d%H}-{number:03}",
            f"{hour + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}",
            f"SAMPLE-{rng.randrange(900):04}",
            *rng.choices(list(PAGES), list(PAGES.values())),
            *rng.choices(list(EVENT_TYPES), list(EVENT_TYPES.values())),
        ]
        for number, second in enumerate(seconds, 1)
    ]
    return _csv(EVENTS_HEADER, rows)


def _csv(header: str, rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header.split(","), *rows])
    return text.getvalue().encode()
