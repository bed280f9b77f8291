"""`stack rotate-secrets`"""

import argparse
from typing import Any

from stackctl import backups, starting
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "rotate-secrets",
        help="replace every generated secret, and restart",
        epilog="example: stack rotate-secrets",
    )
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    print(f"Backed up to {backups.write(stack, None, 'before-rotation')}.")
    print("Stopping the stack, once running tasks have ended")
    workers = starting.take_down(stack)
    print(stack.run_once("secrets", "python", "-m", "stackops.secrets", "rotate").stdout, end="")
    starting.start(stack, workers)
    print("The secrets are new, the admin's password too: see `scripts/stack credentials`.")
    return 0
