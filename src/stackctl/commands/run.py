"""Run one period of a DAG in this terminal, from the files as they are now. It is cut off from production as a
test twin is: it writes to the scratch warehouse, and leaves no run, state or alert. The stack need not be running."""

import argparse
import json
from typing import Any

from stackctl import arguments, scratch
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack run orders
  stack run orders --date 2024-02-29 --task store --pdb
  stack sql --database warehouse_test "SELECT * FROM order_reports"

See docs/developing.md."""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run", help="run one period in this terminal, cut off from production", description=__doc__, epilog=EXAMPLES
    )
    parser.add_argument("dag_id", metavar="DAG")
    parser.add_argument(
        "--date", type=moment, metavar="DAY", help="YYYY-MM-DD, or YYYY-MM-DDTHH (default: the last complete period)"
    )
    parser.add_argument("--task", metavar="ID", help="only this task, and those whose results it takes")
    parser.add_argument("--pdb", action="store_true", help="stop at breakpoint(), and where an exception was raised")
    parser.add_argument("--conf", type=json_object, metavar="JSON", help="the run's configuration and params")
    parser.add_argument("--wait", type=float, metavar="SECONDS", help="how long a sensor may wait (default: 30)")
    parser.set_defaults(run=run)


def moment(text: str) -> str:
    arguments.day(text.partition("T")[0])
    return text


def json_object(text: str) -> str:
    try:
        if isinstance(json.loads(text), dict):
            return text
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"""{text!r} is not a JSON object. Write it as '{{"name": "value"}}'.""")


def run(args: argparse.Namespace, stack: Stack) -> int:
    given = {name: getattr(args, name) for name in ("date", "task", "conf", "wait")}
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    command = ["python", "-m", "stackops.run", *options, *(["--pdb"] if args.pdb else []), "--", args.dag_id]
    code = scratch.run_inside(stack, command, interactive=args.pdb)
    return code if code in (0, 130) else 1
