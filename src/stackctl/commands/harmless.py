"""`stack harmless`"""

import argparse
import json
from typing import Any

from stackctl.stack import Stack

EXAMPLES = """examples:
  stack harmless orders --dry-run
  stack harmless orders

The periods that ran before the change are done again, and nothing runs. The next edit makes them outdated."""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "harmless", help="declare that the last change to a DAG's code alters no result", epilog=EXAMPLES
    )
    parser.add_argument("dag_id", metavar="DAG")
    parser.add_argument("--all", dest="every_change", action="store_true", help="earlier changes too")
    parser.add_argument("--dry-run", action="store_true", help="show which files and how many periods that is")
    parser.add_argument("--undo", action="store_true", help="take the DAG's last declaration back")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.set_defaults(run=run, refuse=parser.error)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.undo:
        if args.dry_run or args.every_change:
            args.refuse("--undo cannot be combined with --dry-run or --all.")
        result = stack.api.post("/harmless/undo", {"dag_id": args.dag_id}, prefix="/stackkit")
        print(json.dumps(result) if args.json else f"Took back the last declaration for {args.dag_id}.")
        return 0
    asked = {name: getattr(args, name) for name in ("dag_id", "every_change", "dry_run")}
    result = stack.api.post("/harmless", asked, prefix="/stackkit")
    print(json.dumps(result) if args.json else _text(args.dag_id, result, args.dry_run))
    return 0


def _text(dag_id: str, result: dict[str, Any], dry_run: bool) -> str:
    if not result["declared"]:
        return f"No period of {dag_id} is outdated. An edit takes a few seconds to show."
    lines = [
        f"{'Would declare' if dry_run else 'Declared'} the change{_to(result['files'])} harmless.",
        f"Periods of {dag_id} that {'would be' if dry_run else 'are'} no longer outdated: {result['periods']}.",
    ]
    if left := result["periods_left"]:
        lines.append(f"Still outdated, by an earlier change{_to(result['files_left'])}: {left}. --all takes them too.")
    return "\n".join(lines)


def _to(files: list[str]) -> str:
    return f" to {', '.join(files)}" if files else ""
