"""`stack sql`"""

import argparse
import sys
from typing import Any

from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "sql",
        help="run SQL on the warehouse; CSV with a header when piped",
        epilog='example: stack sql "SELECT * FROM customers" > customers.csv',
    )
    parser.add_argument("query", help="one or more statements, run in one transaction; - reads standard input")
    parser.add_argument("--database", choices=["warehouse", "warehouse_test", "airflow"], default="warehouse")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    query = sys.stdin.read() if args.query == "-" else args.query
    layout = "--pset=format=aligned" if sys.stdout.isatty() else "--csv"
    return stack.tool(
        "psql", args.database, layout, f"--command={query}", stdout=None, stderr=None, check=False
    ).returncode
