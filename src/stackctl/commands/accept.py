"""`stack accept`"""

import argparse
from typing import Any

from stackctl import sources
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "accept",
        help="load a file that was held back, or go back to an earlier version",
        epilog="example: stack accept orders 2026-03-01 --version 41",
    )
    sources.add_period_arguments(parser)
    parser.add_argument("--version", type=int, help="its number in `stack versions` (default: the last to come)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    number = [] if args.version is None else [str(args.version)]
    sources.tool(stack, "versions", "accept", args.source, args.period, *number, stdout=None)
    return 0
