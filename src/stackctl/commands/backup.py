"""`stack backup`"""

import argparse
from pathlib import Path
from typing import Any

from stackctl import backups
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "backup",
        help="write both databases and their keys to one private file",
        epilog="example: stack backup /mnt/safe/airflow.tar",
    )
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="default: a new file in backups/")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    print(f"Wrote {backups.write(stack, args.file)}. It holds every secret: keep it private.")
    return 0
