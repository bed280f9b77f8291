"""`stack join`, on a worker's machine. Its other half is `stack invite`."""

import argparse
import json
import re
import time
from pathlib import Path
from typing import Any

from stackctl import building, defaults, images, invitation, product
from stackctl.deploy.decisions import mounting_commits
from stackctl.errors import Problem
from stackctl.files import make_folder, write_private
from stackctl.scaffold import docker_files
from stackctl.scaffold.deployment import GENERATED
from stackctl.stack import QUIET, Stack

PATIENCE = 300
# Of a joining machine's own settings, those that its worker uses.
LOCAL = ("IMAGE_PREFIX", "AIRFLOW_UID", "WORKER_SLOTS", "WORKER_STOP_TIMEOUT")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "join",
        help="run a worker here for the stack that wrote the invitation",
        epilog="example: stack join invitation.json --queues remote,heavy",
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--queues", default="remote", help="the queues that it serves (default: remote)")
    parser.add_argument("--no-build", action="store_true", help="use the images as they are")
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    settings, secrets = invitation.read(args.file)
    if not re.fullmatch(r"[\w.-]+(,[\w.-]+)*", args.queues):
        raise Problem(f"--queues is {args.queues!r}. Give names with only commas between them.")
    identity = {"COMPOSE_PROJECT_NAME": f"{stack.project}-remote"}
    settings |= {name: value for name, value in stack.settings.items() if name in LOCAL}
    settings |= identity | {"WORKER_QUEUES": args.queues}
    if not args.no_build:
        settings["BASE_IMAGE"] = images.ensure_bases(stack)["BASE_IMAGE"]
    command = {"COMPOSE_COMMAND": stack.settings.get("COMPOSE_COMMAND", "")}
    remote = Stack(stack.root / "remote-worker", settings | command)
    if not product.is_checkout(stack.root):
        compose = (product.PROJECT / "remote-worker/docker-compose.yml").read_text("utf-8")
        remote.root.mkdir(exist_ok=True)
        compose = docker_files.compose_file(compose, defaults.chosen_at_init(stack.root), root="..")
        if (stack.root / ".deploy").exists():
            compose = mounting_commits("remote-worker/docker-compose.yml", compose)
        (remote.root / "docker-compose.yml").write_text(GENERATED + compose, "utf-8")
    make_folder(stack.root / "include")  # Docker would make it root's.
    write_private(remote.root / ".env", "".join(f"{name}={value}\n" for name, value in settings.items()))
    if not args.no_build:
        print("Building the images (some minutes the first time)")
        building.build(remote, ["airflow-worker", "tunnel"])
    remote.run_once("accept", stdin=json.dumps(secrets))
    print("Starting. An earlier worker first finishes its tasks.")
    remote.compose("stop", **QUIET)  # The worker before its tunnel.
    remote.compose("up", "--detach", "--no-build", **QUIET)
    _wait_until_joined(remote)
    print(f"This machine now serves the queues: {args.queues}. You can delete {args.file}.")
    return 0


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
