"""`stack sql`"""

import argparse
import sys
from typing import Any

from stackctl import backups, scratch
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "sql",
        help="run SQL on the warehouse; CSV with a header when piped",
        epilog='example: stack sql "SELECT * FROM orders" > orders.csv',
    )
    parser.add_argument("query", help="one or more statements, run in one transaction; - reads standard input")
    parser.add_argument(
        "--database",
        choices=["warehouse", "warehouse_test", "airflow"],
        default="warehouse",
        help="warehouse_test is the scratch warehouse of `run` and `verify`, and needs no running stack",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    layout = "--pset=format=aligned" if sys.stdout.isatty() else "--csv"
    # Standard input is passed on as it is: an argument can hold only 128 kB.
    piped = args.query == "-"
    query = ["--single-transaction", "--file=-"] if piped else [f"--command={args.query}"]
    streams: dict[str, Any] = {"stdin": sys.stdin.buffer if piped else None, "stdout": None, "stderr": None}
    if args.database == "warehouse_test" and not backups.is_up(stack, "backup"):
        with scratch.Loan(stack) as loan:
            loan.start_postgres()
            stack.run_once("airflow-run", "python", "-m", "stackops.run.enter", "true")  # It waits for the server.
            psql = ["python", "-m", "stackops.operator_tools.psql", args.database, layout, *query]
            del streams["stderr"]  # Compose writes there too.
            done = stack.run_once("airflow-run", *psql, check=False, **streams)
        sys.stderr.write(done.stderr)
    else:
        done = stack.tool("psql", args.database, layout, *query, check=False, **streams)
    return 1 if done.returncode else 0
