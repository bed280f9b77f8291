"""`stack backfill`"""

import argparse
import json
import sys
import time
from typing import Any

from stackctl.api import ApiAway, ApiError
from stackctl.arguments import day
from stackctl.backfill import report
from stackctl.backfill.job import Backfill
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack backfill sales --from 2010-12-01 --to 2010-12-08 --downstream
  stack backfill customers --from 2010-12-01 --to 2010-12-01 --upstream --rerun --dry-run

Ctrl-C detaches and the runs go on. The same command attaches again."""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("backfill", help="run a range of days, and wait for them", epilog=EXAMPLES)
    parser.add_argument("dag_id", metavar="DAG")
    parser.add_argument("--from", dest="first", type=day, required=True, metavar="DAY")
    parser.add_argument("--to", dest="last", type=day, required=True, metavar="DAY", help="included")
    parser.add_argument("--downstream", action="store_true", help="also the DAGs that wait for it")
    parser.add_argument("--upstream", action="store_true", help="also the DAGs that it waits for")
    parser.add_argument("--rerun", action="store_true", help="finished days too, not only missing and failed ones")
    parser.add_argument("--dry-run", action="store_true", help="show what would run")
    parser.add_argument("--cancel", action="store_true", help="cancel the backfills that are running for these DAGs")
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and progress to stderr")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    links = {"upstream": args.upstream, "downstream": args.downstream}
    job = Backfill(stack.api, {"dag_id": args.dag_id, "first": args.first, "last": args.last, **links}, args.rerun)
    if args.cancel:
        cancelled = job.cancel()
        sentence = f"Cancelled the backfill of {', '.join(cancelled)}. Runs that have begun will finish."
        print(json.dumps({"cancelled": cancelled}) if args.json else sentence)
        return 0
    job.refuse_if_impossible()
    if args.dry_run:
        print(json.dumps(report.plan(job)) if args.json else report.plan_text(job))
        return 0
    try:
        _follow(job, report.Progress(sys.stderr if args.json else sys.stdout))
    except KeyboardInterrupt:
        print(
            "\nDetached; the runs go on. The same command attaches again, or stops them with --cancel.",
            file=sys.stderr,
        )
        return 130
    result = report.result(job)
    print(json.dumps(result) if args.json else report.result_text(result))
    return 0 if result["ok"] else 1


def _follow(job: Backfill, progress: report.Progress) -> None:
    if job.attached:
        progress.say("Attached to the backfill that is running.")
    if not job.attached or any(job.to_run.values()):
        progress.say(report.plan_text(job))
    while True:
        began = time.monotonic()
        try:
            job.advance()
            progress.show(job)
            if job.done:
                return
        except (ApiAway, ApiError) as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            progress.say(f"Trying again: {error}", once=True)
        time.sleep(min(max(1, 10 * (time.monotonic() - began)), 3))
