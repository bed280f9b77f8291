"""Print a file's rows as a load would read them, or why it would be refused."""

import argparse
import sys
from pathlib import Path
from typing import Any

from stackctl.errors import Problem
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack read orders_2010-12-01.csv
  stack read draft.csv --source clicks --day 2010-12-01T08"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("read", help="try a file before sending it", description=__doc__, epilog=EXAMPLES)
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--source", help="the Source's name (default: the one whose path fits the file's name)")
    parser.add_argument("--day", help="YYYY-MM-DD, or YYYY-MM-DDTHH for an hour (default: from the name)")
    parser.add_argument("--days", type=int, default=1, help="how many days the file covers (default: 1)")
    parser.add_argument("--json", action="store_true", help="print the rows, or the refusal, as JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    try:
        file = args.file.open("rb")
    except OSError as error:
        raise Problem(f"Cannot open {args.file}: {error.strerror}. Give the path of a file.") from None
    options = [f"--{name}={value}" for name in ("source", "day", "days") if (value := getattr(args, name)) is not None]
    options += ["--json"] if args.json else []
    command = ["python", "-m", "stackkit.intake.preview", *options, "--", args.file.name]
    with file:
        # The rows go straight to our own output, however many they are.
        done = stack.run_cli(*command, stdin=file, stdout=None, check=False)
    sys.stderr.write(done.stderr)
    return 1 if done.returncode else 0
