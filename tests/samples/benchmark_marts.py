"""Times building the `marts` DAG from a catalog of many tables, beyond imports.

python tests/samples/benchmark_marts.py [--tables 500] [--limit 2]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]

QUERY = """-- Table {number}
WITH earlier AS (
    SELECT country, sum(revenue) AS revenue FROM {other} WHERE day = %(day)s GROUP BY country
)
SELECT sales.country, count(*) AS lines, sum(quantity * unit_price) + max(earlier.revenue) AS revenue
FROM sales LEFT JOIN earlier USING (country)
WHERE sale_date = %(day)s AND invoice_no NOT LIKE 'C%'
GROUP BY sales.country
"""
FIRST_QUERY = "SELECT country, sum(quantity * unit_price) AS revenue FROM sales GROUP BY country"


def write_catalog(folder: Path, tables: int) -> Path:
    """Each table joins `sales` to a random earlier table."""
    rng = random.Random(0)
    (folder / "tables").mkdir()
    lines = ["sources: {sales: sales}", "tables:"]
    for number in range(tables):
        query = QUERY.format(number=number, other=f"marts.t{rng.randrange(number)}") if number else FIRST_QUERY
        (folder / f"tables/t{number}.sql").write_text(query)
        lines += [f"  - name: t{number}", "    checks: [revenue IS NOT NULL]"]
    (folder / "tables.yml").write_text("\n".join(lines))
    return folder / "tables.yml"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=500)
    parser.add_argument("--limit", type=float, default=2, help="seconds that the median must stay under")
    args = parser.parse_args()

    sys.path[:0] = [str(ROOT / "src"), str(ROOT / "dags")]
    from airflow.sdk import DAG

    import samples.marts.marts_dag  # noqa: F401  (does the imports that happen on first use)
    import stackkit
    from samples.marts.catalog import load_catalog
    from samples.marts.tasks import add_tasks

    clock, cpu = [], []
    with tempfile.TemporaryDirectory() as folder:
        catalog = write_catalog(Path(folder), args.tables)
        for _ in range(5):
            started, used = time.perf_counter(), time.process_time()
            with DAG("marts", **stackkit.daily()) as dag:
                add_tasks(load_catalog(catalog))
            dag.validate()
            dag.check_cycle()
            clock.append(time.perf_counter() - started)
            cpu.append(time.process_time() - used)

    median = statistics.median(clock)
    print(
        f"{args.tables} tables, {len(dag.tasks)} tasks: {median:.2f} s,"
        f" with {statistics.median(cpu):.2f} s of CPU (medians of {len(clock)}; limit {args.limit:g} s)"
    )
    return 0 if median < args.limit else 1


if __name__ == "__main__":
    sys.exit(main())
