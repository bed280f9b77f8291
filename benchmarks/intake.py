"""Compare loading a file with `psql \\copy`, with a file of US dates and empty lines, and with ten times the rows.

    PYTHONPATH=src python benchmarks/intake.py postgresql://USER:PASSWORD@HOST/DATABASE

Needs psql, Linux and 1 GB of temporary space. Makes and drops one table. Exits 1 if a target is missed.
"""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import psycopg

from stackkit.intake.reading import Column, Layout, copy_file

TIME_TARGET, UNTIDY_TARGET, MEMORY_TARGET = 3.0, 3.0, 1.5
DAY = datetime(2010, 12, 1, tzinfo=UTC)
LAYOUT = Layout(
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
    period_column="invoiced_at",
)
# No index, which is the case that favours psql most.
COLUMNS = """invoice_no text, stock_code text, description text, quantity integer,
    invoiced_at timestamp, unit_price numeric, customer_id text, country text"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # without the server's
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.megabytes:.0f} MB"


def write_file(path: Path, rows: int, untidy: bool = False) -> None:
    """Invoices of 20 lines, at any second of the day, for 4,000 products and 4,000 customers.

    An untidy file has times like 12/1/2010 8:26:05 AM, and an empty line after every row.
    """
    spelling, line_end = ("%-m/%-d/%Y %-I:%M:%S %p", "\n\n") if untidy else ("%Y-%m-%d %H:%M:%S", "\n")
    chance = random.Random(0)
    names = ["WHITE HANGING HEART HOLDER {}"] * 48 + ['"RECORD FRAME 7"", SIZE {}"', "GIFT VOUCHER £{}"]
    products = [(f"{20000 + n},{chance.choice(names).format(n)}", chance.randrange(2000) / 100) for n in range(4000)]
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(column.header for column in LAYOUT.columns) + "\n")
        for first in range(0, rows, 20):
            at = (DAY + timedelta(seconds=chance.randrange(86400))).strftime(spelling)
            customer = f"{chance.randrange(12000, 16000)}.0" if chance.random() < 0.75 else ""
            for product, price in chance.choices(products, k=min(20, rows - first)):
                quantity = chance.randrange(1, 25)
                file.write(f"{500000 + first // 20},{product},{quantity},{at},{price},{customer},United Kingdom")
                file.write(line_end)


def load(dsn: str, table: str, path: Path, rows: int) -> Cost:
    """With the import of pyarrow and the commit."""
    began, cpu_before = time.perf_counter(), time.process_time()
    with psycopg.connect(dsn) as connection:
        loaded = copy_file(connection.cursor(), table, path, LAYOUT, DAY, DAY + timedelta(days=1))
    assert loaded == rows, f"loaded {loaded} of {rows} rows"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Cost(time.perf_counter() - began, time.process_time() - cpu_before, peak)


def psql(dsn: str, command: str) -> float:
    began = time.perf_counter()
    subprocess.run(["psql", "--no-psqlrc", "--quiet", "--dbname", dsn, "--command", command], check=True)
    return time.perf_counter() - began


def load_afresh(dsn: str, table: str, path: Path, rows: int) -> Cost:
    psql(dsn, f"TRUNCATE {table}")
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(load, dsn, table, path, rows).result()


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def measure(dsn: str, table: str, path: Path, rows: int, rounds: int) -> bool:
    untidy_path = path.with_stem("untidy")
    write_file(path, rows)
    write_file(untidy_path, rows, untidy=True)
    theirs, clean_costs, untidy_costs = [], [], []
    for _ in range(rounds):
        psql(dsn, f"TRUNCATE {table}")
        theirs.append(psql(dsn, f"\\copy {table} FROM '{path}' (FORMAT csv, HEADER, ENCODING 'UTF8')"))
        clean_costs.append(load_afresh(dsn, table, path, rows))
        untidy_costs.append(load_afresh(dsn, table, untidy_path, rows))
    baseline, clean, untidy = statistics.median(theirs), median(clean_costs), median(untidy_costs)
    print(f"{rows:,} rows (median): psql {baseline:.2f} s; copy_file {clean}")
    print(f"{rows:,} rows with US dates and empty lines (median): {untidy}")
    write_file(path, rows * 10)
    more = load_afresh(dsn, table, path, rows * 10)
    print(f"{rows * 10:,} rows: {more}")
    ratios = {
        "time against psql's": (clean.seconds / baseline, TIME_TARGET),
        "time with US dates and empty lines": (untidy.seconds / clean.seconds, UNTIDY_TARGET),
        "CPU with US dates and empty lines": (untidy.cpu_seconds / clean.cpu_seconds, UNTIDY_TARGET),
        "memory for ten times the rows": (more.megabytes / clean.megabytes, MEMORY_TARGET),
    }
    for name, (ratio, target) in ratios.items():
        print(f"{name}: {ratio:.2f} times (target {target})")
    return all(ratio <= target for ratio, target in ratios.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dsn")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    table = f"intake_benchmark_{uuid.uuid4().hex}"
    psql(args.dsn, f"CREATE TABLE {table} ({COLUMNS})")
    try:
        with tempfile.TemporaryDirectory() as folder:
            return 0 if measure(args.dsn, table, Path(folder, "sales.csv"), args.rows, args.rounds) else 1
    finally:
        psql(args.dsn, f"DROP TABLE {table}")


if __name__ == "__main__":
    sys.exit(main())
