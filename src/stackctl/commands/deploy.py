"""Put a commit onto a server over SSH. It is checked there before anything changes, only what must restarts, and it
is taken back if the smoke test fails. TARGET is a file targets/TARGET.env: see docs/team.md."""

import argparse
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from stackctl.deploy import commits, ssh, steps, targets
from stackctl.deploy.server import Release
from stackctl.deploy.targets import Target
from stackctl.errors import Problem
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack deploy production
  stack deploy staging --commit my-branch"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("deploy", help="put a commit onto a server", description=__doc__, epilog=EXAMPLES)
    parser.add_argument("name", metavar="TARGET")
    parser.add_argument("--commit", help="a commit, branch or tag (default: what is checked out, if all is committed)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if ssh.on_target():
        return steps.receive(stack.root)
    target = targets.read(stack.root, args.name)
    release = Release(target.name, *commits.find(stack.root, args.commit))
    archive = commits.archive(stack.root, release.commit, target.name)
    print(f"Deploying {release} to {target.name}, at {target.host}")
    order = {"release": asdict(release)}
    return attended(target, lambda: ssh.send(target.host, target.folder, target.name, archive, order))


def attended(target: Target, connect: Callable[[], int]) -> int:
    """Says what it means if the connection ends before the work does."""
    outlook = (
        "Whatever has begun on the server goes on to its end there, and is logged in "
        f"{target.folder}/.deploy/{steps.LOG}. See how it stands with: stack status --target {target.name}"
    )
    try:
        code = connect()
    except KeyboardInterrupt:
        raise Problem(f"\nDisconnected. {outlook}") from None
    if code == ssh.LOST:
        raise Problem(f"The connection to {target.host} failed. {outlook}")
    return code
