"""`stack up`"""

import argparse
import os
import sys
from typing import Any

from stackctl import docker, images, machine, settings, starting
from stackctl.commands import backup, credentials
from stackctl.errors import Problem
from stackctl.stack import EXTRAS, Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "up",
        help="check the machine, build, start, and print the login",
        epilog="example: stack up --workers 2",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="run this many workers")
    parser.add_argument("--no-build", action="store_true", help="use the images as they are")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    prepare(stack, build=not args.no_build)
    _remove_switched_off(stack)
    starting.start(stack, *([f"--scale=airflow-worker={args.workers}"] if args.workers else []))
    print("\nAirflow is up.")
    # A log or a CI job that collects our output must not collect the password.
    credentials.show(stack, with_password=sys.stdout.isatty())
    return 0


def _remove_switched_off(stack: Stack) -> None:
    """Compose leaves the services of a profile running, and their ports open, when it is no longer named."""
    unwanted = set(EXTRAS.values()) - set(stack.services)
    for container in stack.containers():
        if container.service in unwanted:
            print(f"Removing {container.service}: its profile is not in COMPOSE_PROFILES")
            docker.run("stop", container.id)
            docker.run("rm", container.id)


def prepare(stack: Stack, *, build: bool = True) -> None:
    for finding in machine.check(stack):
        if finding.fatal:
            raise Problem(f"{finding.subject}: {finding.what} {finding.fix}")
        if finding.fix:
            print(f"Warning, {finding.subject}: {finding.what}. {finding.fix}")
    dags = (stack.root / "dags").stat()
    if "AIRFLOW_UID" not in stack.settings and not dags.st_mode & os.X_OK and dags.st_uid:
        settings.remember(stack.root, {"AIRFLOW_UID": str(dags.st_uid)}, "Only this user can read dags/.")
    backup.folder(stack).mkdir(parents=True, exist_ok=True)  # Docker would make it root's.
    images.ensure_bases(stack)
    if build:
        print("Building the images (some minutes the first time)")
        wanted: list[str] = [service for service in ("secrets", "sftp", "databricks") if service in stack.services]
        wanted += [service for service in EXTRAS.values() if service in stack.services][:1]  # One image.
        done = stack.compose("build", *wanted, check=False, capture_output=True, text=True)
        if done.returncode:
            raise Problem("The build failed:\n" + "\n".join((done.stdout + done.stderr).splitlines()[-30:]))
