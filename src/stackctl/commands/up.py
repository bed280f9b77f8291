"""`stack up`"""

import argparse
import sys
from typing import Any

from stackctl import starting
from stackctl.commands import credentials
from stackctl.preparing import prepare
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "up",
        help="check the machine, build, start, and print the login",
        epilog="example: stack up --workers 2",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="run this many workers")
    building = parser.add_mutually_exclusive_group()
    building.add_argument("--no-build", action="store_true", help="use the images as they are")
    building.add_argument("--pull", action="store_true", help="pull and build afresh, to get security fixes")
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    prepare(stack, build_images=not args.no_build, refresh=args.pull)
    starting.start(stack, args.workers)
    print("\nAirflow is up.")
    # A log or a CI job that collects our output must not collect the password.
    credentials.show(stack, with_password=sys.stdout.isatty())
    return 0
