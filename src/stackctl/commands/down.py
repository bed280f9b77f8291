"""`stack down`"""

import argparse
from typing import Any

from stackctl import starting
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "down",
        help="stop the stack, once running tasks have ended; all data stays",
        epilog="example: stack down",
    )
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    print("Stopping, once running tasks have ended")
    starting.take_down(stack)
    return 0
