"""`stack invite` on the main machine, and its other half, `stack join`, on a worker's."""

import argparse
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from stackctl import docker, images
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack

FORMAT = 1
PATIENCE = 300
# Of a joining machine's own settings, those that its worker uses.
LOCAL = ("IMAGE_PREFIX", "AIRFLOW_UID", "WORKER_SLOTS", "WORKER_STOP_TIMEOUT")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "invite",
        help="write the private file with which a worker on another machine joins",
        epilog="example: stack invite airflow.example.com",
    )
    parser.add_argument("host", metavar="HOST", help="this machine's name or address, seen from the other")
    parser.add_argument("--port", type=int, help="if it is not GATEWAY_PORT from there")
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: backups/invitation.json")
    parser.set_defaults(run=invite)

    parser = subparsers.add_parser(
        "join",
        help="run a worker here for the stack that wrote the invitation",
        epilog="example: stack join invitation.json --queues remote,heavy",
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--queues", default="remote", help="the queues that it serves (default: remote)")
    parser.add_argument("--no-build", action="store_true", help="use the images as they are")
    parser.set_defaults(run=join)


def invite(args: argparse.Namespace, stack: Stack) -> int:
    if not re.fullmatch(r"[\w.-]+", args.host, re.ASCII):
        raise Problem(f"{args.host!r} is not a host name or an IPv4 address. A port goes into --port.")
    if args.port is not None and not 0 < args.port < 65536:
        raise Problem(f"{args.port} is not a port.")
    if "gateway" not in stack.services:
        raise Problem("Add gateway to COMPOSE_PROFILES in .env, set GATEWAY_BIND, and run: scripts/stack up")
    port = args.port or stack.container("gateway").ports[8444]
    secrets = stack.exec("backup", "python", "-m", "stackops.secrets.invitation", "write").stdout
    invitation = {
        "format": FORMAT,
        "settings": _task_settings(stack) | {"GATEWAY_HOST": args.host, "GATEWAY_PORT": str(port)},
        "secrets": json.loads(secrets),
    }
    target = args.output or stack.root / "backups/invitation.json"  # Git ignores that folder.
    _write_private(target, json.dumps(invitation, indent=1))
    print(f"Wrote {target}. It holds a worker's secrets: keep it private.")
    print(f"Copy it to the other machine, and run in the checkout there: scripts/stack join {target.name}")
    if "GATEWAY_BIND" not in stack.settings:
        print("Warning: only this machine can reach the gateway until you set GATEWAY_BIND.")
    return 0


def join(args: argparse.Namespace, stack: Stack) -> int:
    settings, secrets = _read(args.file)
    if not re.fullmatch(r"[\w.-]+(,[\w.-]+)*", args.queues):
        raise Problem(f"--queues is {args.queues!r}. Give names with only commas between them.")
    identity = {"COMPOSE_PROJECT_NAME": f"{stack.project}-remote"}
    settings |= {name: value for name, value in stack.settings.items() if name in LOCAL}
    settings |= identity | {"WORKER_QUEUES": args.queues}
    if not args.no_build:
        settings["BASE_IMAGE"] = images.ensure_bases(stack)["BASE_IMAGE"]
    command = {"COMPOSE_COMMAND": stack.settings.get("COMPOSE_COMMAND", "")}
    remote = Stack(stack.root / "remote-worker", settings | command)
    _write_private(remote.root / ".env", "".join(f"{name}={value}\n" for name, value in settings.items()))
    if not args.no_build:
        print("Building the images (some minutes the first time)")
        remote.compose("build", "airflow-worker", "tunnel", **QUIET)
    remote.run_once("accept", stdin=json.dumps(secrets))
    print("Starting. An earlier worker first finishes its tasks.")
    remote.compose("stop", **QUIET)  # The worker before its tunnel.
    remote.compose("up", "--detach", "--no-build", **QUIET)
    _wait_until_joined(remote)
    print(f"This machine now serves the queues: {args.queues}. You can delete {args.file}.")
    return 0


def _task_settings(stack: Stack) -> dict[str, str]:
    """The settings that tasks see here, such as the time zone, so that they see the same there."""
    ours = re.findall(r"(?m)^# ([A-Z_]+)=", (stack.root / ".env.example").read_text())
    listing = docker.run("inspect", "--format={{json .Config.Env}}", stack.container("airflow-worker").id)
    pairs = (each.partition("=") for each in json.loads(listing.stdout))
    return {name: value for name, _, value in pairs if name in ours and value}


def _write_private(path: Path, text: str) -> None:
    try:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(text)
    except OSError as error:
        raise Problem(f"Cannot write {path}: {error.strerror}.") from None


def _read(path: Path) -> tuple[dict[str, str], Any]:
    try:
        invitation = json.loads(path.read_text())
        if invitation["format"] != FORMAT:
            raise Problem(f"{path} is from another release. Check out the main machine's commit here.")
        return dict(invitation["settings"]), invitation["secrets"]
    except OSError as error:
        raise Problem(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise Problem(f"{path} is not a whole invitation. Make one with: scripts/stack invite HOST") from None


def _wait_until_joined(remote: Stack) -> None:
    deadline = time.monotonic() + PATIENCE
    while waiting := [each for each in remote.containers() if not each.fine]:
        if time.monotonic() > deadline or any(each.state == "unhealthy" for each in waiting):
            logs = [f"--- {each.service} is {each.state}\n{each.log(10)}" for each in waiting]
            address = f"{remote.settings['GATEWAY_HOST']}:{remote.settings['GATEWAY_PORT']}"
            advice = (
                f"The worker has not joined, and keeps trying. See that {address} can be reached from here "
                "(GATEWAY_BIND, firewall), and that the invitation is newer than the last rotate-secrets."
            )
            raise Problem("\n".join([*logs, advice]))
        time.sleep(1)
