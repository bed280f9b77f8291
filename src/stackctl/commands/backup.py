"""`stack backup`"""

import argparse
from pathlib import Path
from typing import Any

from stackctl import backups
from stackctl.errors import Problem
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "backup",
        help="write both databases and their keys to one private file",
        epilog="example: stack backup /mnt/safe/airflow.tar",
    )
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="default: a new file in backups/")
    parser.add_argument("--passphrase", action="store_true", help="only print the passphrase of the remote copies")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.passphrase:
        print(backups.call(stack, "passphrase", anew=True).stdout, end="")
        return 0
    path = backups.write(stack, args.file)
    print(f"Wrote {path}. It holds every secret: keep it private.")
    if "BACKUP_REMOTE" in stack.settings:
        with path.open("rb") as file:
            try:
                name = path.name.removesuffix(".tar") + ".tar"
                print(backups.call(stack, "copy", name, anew=True, stdin=file).stdout, end="")
            except Problem as problem:
                raise Problem(f"It could not be copied to BACKUP_REMOTE. {problem}") from None
    return 0
