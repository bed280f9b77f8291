"""Compare loading a file with `psql \\copy`, and the memory for ten times the rows.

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

import psycopg

from stackkit.intake.reading import Column, Layout, copy_file

TIME_TARGET, MEMORY_TARGET = 3.0, 1.5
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


def write_file(path: Path, rows: int) -> None:
    """Invoices of 20 lines, at any second of the day, for 4,000 products and 4,000 customers."""
    chance = random.Random(0)
    names = ["WHITE HANGING HEART HOLDER {}"] * 48 + ['"RECORD FRAME 7"", SIZE {}"', "GIFT VOUCHER £{}"]
    products = [(f"{20000 + n},{chance.choice(names).format(n)}", chance.randrange(2000) / 100) for n in range(4000)]
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(column.header for column in LAYOUT.columns) + "\n")
        for first in range(0, rows, 20):
            at = f"{DAY + timedelta(seconds=chance.randrange(86400)):%Y-%m-%d %H:%M:%S}"
            customer = f"{chance.randrange(12000, 16000)}.0" if chance.random() < 0.75 else ""
            for product, price in chance.choices(products, k=min(20, rows - first)):
                quantity = chance.randrange(1, 25)
                file.write(f"{500000 + first // 20},{product},{quantity},{at},{price},{customer},United Kingdom\n")


def load(dsn: str, table: str, path: Path, rows: int) -> tuple[float, float]:
    """Seconds, with the import of pyarrow and the commit, and the process's peak memory in MB."""
    began = time.perf_counter()
    with psycopg.connect(dsn) as connection:
        loaded = copy_file(connection.cursor(), table, path, LAYOUT, DAY, DAY + timedelta(days=1))
    assert loaded == rows, f"loaded {loaded} of {rows} rows"
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def psql(dsn: str, command: str) -> float:
    began = time.perf_counter()
    subprocess.run(["psql", "--no-psqlrc", "--quiet", "--dbname", dsn, "--command", command], check=True)
    return time.perf_counter() - began


def load_afresh(dsn: str, table: str, path: Path, rows: int) -> tuple[float, float]:
    psql(dsn, f"TRUNCATE {table}")
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(load, dsn, table, path, rows).result()


def measure(dsn: str, table: str, path: Path, rows: int, rounds: int) -> bool:
    write_file(path, rows)
    theirs, ours = [], []
    for _ in range(rounds):
        psql(dsn, f"TRUNCATE {table}")
        theirs.append(psql(dsn, f"\\copy {table} FROM '{path}' (FORMAT csv, HEADER, ENCODING 'UTF8')"))
        ours.append(load_afresh(dsn, table, path, rows))
    baseline = statistics.median(theirs)
    seconds, memory = map(statistics.median, zip(*ours, strict=True))
    print(f"{rows:,} rows (median): psql {baseline:.2f} s, copy_file {seconds:.2f} s, {memory:.0f} MB")
    write_file(path, rows * 10)
    more_seconds, more_memory = load_afresh(dsn, table, path, rows * 10)
    print(f"{rows * 10:,} rows: copy_file {more_seconds:.2f} s, {more_memory:.0f} MB")
    print(f"time: {seconds / baseline:.2f} times psql's (target {TIME_TARGET})")
    print(f"memory: {more_memory / memory:.2f} times as much (target {MEMORY_TARGET})")
    return seconds <= TIME_TARGET * baseline and more_memory <= MEMORY_TARGET * memory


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
