"""`stack status`"""

import argparse
import csv
import io
import json
from textwrap import indent
from typing import Any

from stackctl.deploy.server import Server, shown
from stackctl.errors import Problem
from stackctl.stack import Stack

OPEN = "SELECT id, dag_id, subject, body, raised_at, undelivered, unhealthy FROM stackkit.open_alerts ORDER BY id"
DISMISS = (
    "UPDATE stackkit.alerts SET dismissed = true WHERE id IN (SELECT id FROM stackkit.open_alerts {}) RETURNING id"
)


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "status",
        help="list the services and the open alerts; exit 0 if the stack is healthy",
        epilog="example: stack status --json",
    )
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--dismiss", metavar="NUMBER", help="hide the open alert with this number, or `all`")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.dismiss:
        _dismiss(stack, args.dismiss)
    states, release = stack.states(), shown(stack.root)
    unfinished = bool(Server(stack.root).unfinished)
    alerts, problem = _open_alerts(stack)
    healthy = all(fine for _, _, fine in states) and not problem and not any(alert["unhealthy"] for alert in alerts)
    if args.json:
        services = [{"service": service, "state": state, "ok": fine} for service, state, fine in states]
        report = {"project": stack.project, "healthy": healthy, "services": services}
        deployed = release and {
            **{name: getattr(release, name) for name in ("target", "commit", "subject", "at")},
            "unfinished": unfinished,
        }
        print(json.dumps(report | {"deployed": deployed, "alerts": None if problem else alerts}))
    else:
        if release:
            print(f"{release.target} runs {release}, deployed {release.at[:16].replace('T', ' ')} UTC")
            print("A deploy is under way, or has not ended well: see .deploy/last.log\n" * unfinished)
        for service, state, fine in states:
            print(f"{service:24}{state if fine else state.upper()}")
        for alert in alerts:
            print(f"\nAlert {alert['id']}, since {alert['raised_at'][:16]}: {alert['subject']}")
            undelivered = f"\nNOT DELIVERED YET. {alert['undelivered']}" if alert["undelivered"] else ""
            print(indent(alert["body"] + undelivered, "    "))
        if problem:
            print(f"\nThe open alerts cannot be read. {problem}")
    return 0 if healthy else 1


def _open_alerts(stack: Stack) -> tuple[list[dict[str, Any]], str]:
    """Straight from the database, so that it works while Airflow and the keeper are down."""
    try:
        rows = _ask(stack, OPEN)
    except Problem as problem:
        return [], str(problem).partition("\n")[0] or "The database gave no reason."
    return [
        row | {"id": int(row["id"]), "dag_id": row["dag_id"] or None, "unhealthy": row["unhealthy"] == "t"}
        for row in rows
    ], ""


def _dismiss(stack: Stack, which: str) -> None:
    if which == "all":
        _ask(stack, DISMISS.format(""))
    elif not which.isdecimal() or not _ask(stack, DISMISS.format(f"WHERE id = {int(which)}")):
        raise Problem(f"No open alert has the number {which}. See them with: scripts/stack status")


def _ask(stack: Stack, query: str) -> list[dict[str, Any]]:
    return list(csv.DictReader(io.StringIO(stack.sql(query, "airflow"))))
