"""`stack status`"""

import argparse
import json
from typing import Any

from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "status", help="list the services; exit 0 if all are healthy", epilog="example: stack status --json"
    )
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    states = stack.states()
    healthy = all(fine for _, _, fine in states)
    if args.json:
        services = [{"service": service, "state": state, "ok": fine} for service, state, fine in states]
        print(json.dumps({"project": stack.project, "healthy": healthy, "services": services}))
    else:
        for service, state, fine in states:
            print(f"{service:24}{state if fine else state.upper()}")
    return 0 if healthy else 1
