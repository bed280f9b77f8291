"""`stack verify`"""

import argparse
import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

from stackctl import scratch
from stackctl.arguments import day
from stackctl.errors import Problem
from stackctl.stack import Stack
from stackctl.verify import junit
from stackctl.verify.loading import load_twins
from stackctl.verify.new_files import wait_until_read
from stackctl.verify.results import Outcome, Result, results_of
from stackctl.verify.running import Runner

EXAMPLES = """examples:
  stack verify hello_file
  stack verify orders --date 2010-12-01 --junit report.xml

A twin runs the DAG's tasks on test connections, then its checks. See docs/testing.md."""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("verify", help="run a DAG's test twin, and its checks", epilog=EXAMPLES)
    parser.add_argument("dag_id", metavar="DAG")
    parser.add_argument("--date", type=day, metavar="DAY", help="default: the last complete day")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="also write the results as JUnit XML")
    parser.add_argument("--timeout", type=float, default=1800, metavar="SECONDS", help="default: 1800")
    parser.add_argument("--json", action="store_true", help="print the results as JSON, and progress to stderr")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    # Written first, so that a report of an earlier success is gone however this one ends.
    _write_junit(args, [Result(args.dag_id, "verify", Outcome.FAILED, "It did not finish.")])
    results: list[Result] = []
    try:
        with redirect_stdout(sys.stderr if args.json else sys.stdout), scratch.turn(stack):
            _verify(args, stack, results)
    except Problem as problem:
        _report(args, [*results, Result(args.dag_id, "verify", Outcome.FAILED, str(problem))])
        raise
    _report(args, results)
    if not args.json:
        print(f"{args.dag_id} {'passed' if _passed(results) else 'FAILED'}.")
    return 0 if _passed(results) else 1


def _verify(args: argparse.Namespace, stack: Stack, results: list[Result]) -> None:
    api = stack.api
    wait_until_read(stack, args.dag_id)
    twin = load_twins(api, args.dag_id)
    days = {"first": args.date, "last": args.date}
    plan = api.get("/stackkit/plan", prefix="", dag_id=twin, upstream="true", **days)["dags"]
    if not any(dag["dag_id"] == twin and dag["periods"] for dag in plan):
        raise Problem(f"{twin} has no run that is due on that day. Name an earlier one with --date.")
    runner = Runner(api, args.timeout)
    for dag in plan:
        dag_id, periods = dag["dag_id"], dag["periods"]
        if any(result.outcome is not Outcome.PASSED for result in results):
            results.append(Result(dag_id, "tasks", Outcome.NOT_RUN, "An earlier twin failed."))
            print(f"{dag_id}: not run, since an earlier twin failed")
            continue
        labels = [period["label"] for period in periods]
        print(f"{dag_id}: running {labels[0]}" + (f" to {labels[-1]}" if labels[1:] else ""))
        for label, finished in zip(labels, runner.run(dag_id, periods), strict=True):
            for result in results_of(api, finished, label if labels[1:] else ""):
                results.append(result)
                print(result)


def _passed(results: list[Result]) -> bool:
    return all(result.outcome is Outcome.PASSED for result in results)


def _report(args: argparse.Namespace, results: list[Result]) -> None:
    _write_junit(args, results)
    if args.json:
        rows = [asdict(result) | {"outcome": result.outcome.name.lower()} for result in results]
        print(json.dumps({"ok": _passed(results), "results": rows}))


def _write_junit(args: argparse.Namespace, results: list[Result]) -> None:
    if args.junit:
        junit.write(args.junit, results)
