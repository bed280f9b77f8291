"""`stack invite`, on the main machine. Its other half is `stack join`."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from stackctl import docker, invitation
from stackctl.errors import Problem
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "invite",
        help="write the private file with which a worker on another machine joins",
        epilog="example: stack invite airflow.example.com",
    )
    parser.add_argument("host", metavar="HOST", help="this machine's name or address, seen from the other")
    parser.add_argument("--port", type=int, help="if it is not GATEWAY_PORT from there")
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: backups/invitation.json")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if not re.fullmatch(r"[\w.-]+", args.host, re.ASCII):
        raise Problem(f"{args.host!r} is not a host name or an IPv4 address. A port goes into --port.")
    if args.port is not None and not 0 < args.port < 65536:
        raise Problem(f"{args.port} is not a port.")
    if "gateway" not in stack.services:
        raise Problem("Add gateway to COMPOSE_PROFILES in .env, set GATEWAY_BIND, and run: scripts/stack up")
    port = args.port or stack.container("gateway").ports[8444]
    secrets = stack.exec("backup", "python", "-m", "stackops.secrets.invitation", "write").stdout
    settings = _task_settings(stack) | {"GATEWAY_HOST": args.host, "GATEWAY_PORT": str(port)}
    target = args.output or stack.root / "backups/invitation.json"  # Git ignores that folder.
    invitation.write(target, settings, json.loads(secrets))
    print(f"Wrote {target}. It holds a worker's secrets: keep it private.")
    print(f"Copy it to the other machine, and run in the checkout there: scripts/stack join {target.name}")
    if "GATEWAY_BIND" not in stack.settings:
        print("Warning: only this machine can reach the gateway until you set GATEWAY_BIND.")
    return 0


def _task_settings(stack: Stack) -> dict[str, str]:
    """The settings that tasks see here, such as the time zone, so that they see the same there."""
    ours = re.findall(r"(?m)^# ([A-Z_]+)=", (stack.root / ".env.example").read_text())
    listing = docker.run("inspect", "--format={{json .Config.Env}}", stack.container("airflow-worker").id)
    pairs = (each.partition("=") for each in json.loads(listing.stdout))
    return {name: value for name, _, value in pairs if name in ours and value}
