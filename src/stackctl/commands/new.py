"""`stack new`"""

import argparse
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from stackctl import locking
from stackctl.errors import Problem
from stackctl.scaffold import deployment, pipeline
from stackctl.stack import Stack
from stackkit import settings


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "new",
        help="start a pipeline, with its twin and a test",
        epilog="examples:\n  stack new orders\n  stack new shop --dbt",
    )
    parser.add_argument("name", metavar="NAME", help="of the DAG, and of its folder under dags/")
    parser.add_argument("--dbt", action="store_true", help="a dbt project on the warehouse; adds dbt to the image")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    zone = settings.get("STACK_TIMEZONE", stack.settings)
    today = datetime.now(ZoneInfo(zone) if zone in available_timezones() else None).date()
    try:
        files = pipeline.files(stack.root, args.name, today, dbt=args.dbt)
        deployment.write(stack.root, files)
    except OSError as error:
        raise Problem(f"Cannot write the pipeline: {error.strerror}: {error.filename}") from None
    for path in files:
        print(f"Wrote {path}")
    first = "up" if locking.DBT_LOCK in files else "check"
    print(f"Try it: scripts/stack {first} && scripts/stack verify {args.name}")
    return 0
