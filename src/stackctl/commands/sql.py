"""`stack sql`"""

import argparse
import sys
from typing import Any

from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "sql",
        help="run SQL on the warehouse; CSV with a header when piped",
        epilog='example: stack sql "SELECT * FROM orders" > orders.csv',
    )
    parser.add_argument("query", help="one or more statements, run in one transaction; - reads standard input")
    parser.add_argument("--database", choices=["warehouse", "warehouse_test", "airflow"], default="warehouse")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    layout = "--pset=format=aligned" if sys.stdout.isatty() else "--csv"
    # Standard input is passed on as it is: an argument can hold only 128 kB.
    piped = args.query == "-"
    query = ["--single-transaction", "--file=-"] if piped else [f"--command={args.query}"]
    streams: dict[str, Any] = {"stdin": sys.stdin.buffer if piped else None, "stdout": None, "stderr": None}
    return 1 if stack.tool("psql", args.database, layout, *query, check=False, **streams).returncode else 0
