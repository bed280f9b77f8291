"""`stack down`"""

import argparse
from typing import Any

from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "down",
        help="stop the stack, once running tasks have ended; all data stays",
        epilog="example: stack down",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    stack.compose("down", "--remove-orphans")
    return 0
