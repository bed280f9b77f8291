"""`stack backfill`"""

import argparse
import json
import sys
from typing import Any

from stackctl.arguments import day
from stackctl.backfill import report
from stackctl.backfill.progress import Progress
from stackctl.backfill.waiting import wait_for_rest
from stackctl.errors import Problem
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack backfill orders --from 2026-03-01 --to 2026-03-08 --downstream
  stack backfill report --from 2026-03-01 --to 2026-03-01 --upstream --rerun --dry-run
  stack backfill report --stale

Ctrl-C detaches and the backfill goes on. The same command attaches again."""
NEEDED_SERVICES = ("airflow-keeper", "airflow-scheduler")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("backfill", help="run a range of days, and wait for them", epilog=EXAMPLES)
    parser.add_argument("dag_id", metavar="DAG")
    parser.add_argument("--from", dest="first", type=day, metavar="DAY")
    parser.add_argument("--to", dest="last", type=day, metavar="DAY", help="included")
    parser.add_argument("--downstream", action="store_true", help="also the DAGs that wait for it")
    parser.add_argument("--upstream", action="store_true", help="also the DAGs that it waits for")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--rerun", action="store_true", help="finished days too, not only missing and failed ones")
    which.add_argument(
        "--stale", action="store_true", help="the stale and outdated days; without --from and --to, all of them"
    )
    parser.add_argument("--conf", type=_json_object, metavar="JSON", help="the conf for the runs of DAG")
    parser.add_argument("--dry-run", action="store_true", help="show what would run")
    parser.add_argument("--cancel", action="store_true", help="cancel the backfills that are running for these DAGs")
    parser.add_argument("--json", action="store_true", help="print the result as JSON, and progress to stderr")
    parser.set_defaults(run=run, refuse=parser.error)


def _json_object(text: str) -> dict[str, Any]:
    try:
        json.dumps(value := json.loads(text), allow_nan=False)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError(f"""{text!r} is not a JSON object. Write it as '{{"name": "value"}}'.""")
    return value


def _order(args: argparse.Namespace) -> dict[str, Any]:
    if bool(args.first) != bool(args.last) or not (args.first or args.stale or args.cancel):
        args.refuse("give both --from and --to. With --stale or --cancel you can leave both out.")
    if args.cancel and args.dry_run:
        args.refuse("--cancel cannot be combined with --dry-run.")
    days = {"first": str(args.first), "last": str(args.last)} if args.first else {}
    return days | {name: getattr(args, name) for name in ("dag_id", "upstream", "downstream", "rerun", "stale", "conf")}


def run(args: argparse.Namespace, stack: Stack) -> int:
    order = _order(args)
    hint = "" if args.rerun or args.stale else " (--rerun takes finished days too)"
    if args.cancel:
        cancelled = stack.api.post("/plans/cancel", order, prefix="/stackkit")["cancelled"]
        sentence = f"Cancelled the backfill of {', '.join(cancelled)}. Runs that have begun will finish."
        print(json.dumps({"cancelled": cancelled}) if args.json else sentence)
        return 0
    if args.dry_run:
        plan = stack.api.post("/plans/preview", order, prefix="/stackkit")
        print(json.dumps(report.preview(plan)) if args.json else report.preview_text(plan, hint))
        return 0

    plan = stack.api.post("/plans", order, prefix="/stackkit")
    progress = Progress(sys.stderr if args.json else sys.stdout)
    try:
        progress.say(
            "Attached to the backfill that is running." if plan["attached"] else report.preview_text(plan, hint)
        )
        plan = wait_for_rest(stack.api, plan, progress, lambda: _stopped_services(stack))
    except KeyboardInterrupt:
        advice = "The same command attaches again, or stops it with --cancel."
        print(f"\nDetached; the backfill goes on. {advice}", file=sys.stderr)
        return 130
    if plan["status"] == "cancelled":
        raise Problem(f"The backfill of {args.dag_id} was cancelled.")
    result = report.result(stack.api, plan)
    print(json.dumps(result) if args.json else report.result_text(result))
    return 0 if result["ok"] else 1


def _stopped_services(stack: Stack) -> list[str]:
    healthy = {service for service, _, fine in stack.states() if fine}
    return [service for service in NEEDED_SERVICES if service not in healthy]
