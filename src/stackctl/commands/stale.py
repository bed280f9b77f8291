"""`stack stale`"""

import argparse
import json
from itertools import groupby
from typing import Any

from stackctl.periods import Period, ranges
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack stale
  stack stale report --json

It exits 0 only if it lists nothing."""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("stale", help="list the periods that are not right, and why", epilog=EXAMPLES)
    parser.add_argument("dag_id", metavar="DAG", nargs="?", help="without it, every DAG")
    parser.add_argument("--json", action="store_true", help="every period, as JSON")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    found = stack.api.get("/stale", prefix="/stackkit", dag_id=args.dag_id)
    right = not found["periods"] and not found["problems"]
    if args.json:
        print(json.dumps({"ok": right} | found))
    elif right:
        print(f"Every period of {args.dag_id} is right." if args.dag_id else "Every period is right.")
    else:
        print("\n".join(_lines(found["periods"], found["problems"])))
    return 0 if right else 1


def _lines(periods: list[Period], problems: dict[str, list[str]]) -> list[str]:
    lines = [f"{dag_id}: {sentence}" for dag_id, sentences in problems.items() for sentence in sentences]
    alike = groupby(periods, lambda each: (each["dag_id"], each["state"], each["reason"], each["will_rerun"]))
    for (dag_id, state, reason, will_rerun), group in alike:
        outlook = " (will run again by itself)" if will_rerun and state == "stale" else ""
        lines.append(f"{dag_id} {ranges(group)} {state}{outlook}: {reason}".removesuffix(": "))
    left = dict.fromkeys(each["dag_id"] for each in periods if each["state"] == "stale" and not each["will_rerun"])
    lines += [f"To run the stale periods of {name}: scripts/stack backfill {name} --stale" for name in left]
    for name in dict.fromkeys(each["dag_id"] for each in periods if each["state"] == "outdated"):
        lines += [
            f"To run the outdated periods of {name}: scripts/stack backfill {name} --stale",
            f"If the change alters no result: scripts/stack harmless {name}",
        ]
    return lines
