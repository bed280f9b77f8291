"""`stack lock`"""

import argparse
from typing import Any

from stackctl import locking
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "lock",
        help="pin the packages of requirements/*.in; other options go to `uv pip compile`",
        epilog="example: stack lock --upgrade-package polars",
    )
    parser.set_defaults(run=run, passed_on=[])


def run(args: argparse.Namespace, stack: Stack) -> int:
    locking.lock(stack.root, args.passed_on)
    return 0
