"""`stack new`"""

import argparse
from datetime import date, datetime, timezone
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from stackctl.errors import Problem
from stackctl.scaffold import deployment, pipeline
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "new", help="start a pipeline, with its twin and a test", epilog="example: stack new orders"
    )
    parser.add_argument("name", metavar="NAME", help="of the DAG, and of its folder under dags/")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    try:
        files = pipeline.files(stack.root, args.name, _today(stack.settings.get("STACK_TIMEZONE")))
        deployment.write(stack.root, files)
    except OSError as error:
        raise Problem(f"Cannot write the pipeline: {error.strerror}: {error.filename}") from None
    for path in files:
        print(f"Wrote {path}")
    print(f"Try it: scripts/stack check && scripts/stack verify {args.name}")
    return 0


def _today(zone: str | None) -> date:
    try:
        return datetime.now(ZoneInfo(zone) if zone else timezone.utc).date()
    except (ZoneInfoNotFoundError, ValueError):
        raise Problem(f"STACK_TIMEZONE is {zone!r}. Use a name such as Europe/London.") from None
