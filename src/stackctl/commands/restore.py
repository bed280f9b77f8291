"""`stack restore`"""

import argparse
import json
import os
import sys
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from stackctl import backups, starting
from stackctl.errors import Problem
from stackctl.preparing import prepare
from stackctl.stack import QUIET, Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "restore",
        help="go back to a backup, also on a new machine",
        epilog="example: stack restore backups/manual-20261231T030000Z.tar",
    )
    parser.add_argument("file", type=Path, metavar="FILE")
    parser.add_argument("--yes", action="store_true", help="do not ask before overwriting")
    parser.add_argument("--keys-only", action="store_true", help="take only the secrets, and keep the databases")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if not (args.file.is_file() and os.access(args.file, os.R_OK)):
        raise Problem(f"{args.file} is not a file that you can read.")
    prepare(stack)
    manifest = json.loads(_with_backup(stack, args.file, "check").stdout)
    print(f"The backup is whole: taken {manifest['created']}.")
    if not args.keys_only:
        _confirm(args, stack)
        if any(each.service == "backup" and each.up for each in stack.containers()):
            _keep_present_state(args, stack)
    print("Stopping the stack")
    workers = starting.take_down(stack)
    _with_backup(stack, args.file, "restore-keys" if args.keys_only else "restore-lost-keys")
    if not args.keys_only:
        print("Restoring")
        stack.run_once("secrets")
        stack.compose("up", "--detach", "--no-deps", "postgres", **QUIET)
        print(_with_backup(stack, args.file, "restore-data").stderr, end="")
    starting.start(stack, workers)
    print("Restored.")
    return 0


def _confirm(args: argparse.Namespace, stack: Stack) -> None:
    if args.yes:
        return
    warning = f"This replaces the metadata database and the warehouse of {stack.project}."
    if not sys.stdin.isatty():
        raise Problem(f"{warning} Add --yes to go ahead. Nothing was changed.")
    if input(f"{warning} Go ahead? [y/N] ").strip().lower() not in ("y", "yes"):
        raise Problem("Nothing was changed.")


def _keep_present_state(args: argparse.Namespace, stack: Stack) -> None:
    try:
        print(f"What is there now is kept in {backups.write(stack, None, 'before-restore')}.")
    except Problem as problem:  # A broken database is a usual reason to restore.
        print(f"What is there now could not be kept. {problem}")
        _confirm(args, stack)


def _with_backup(stack: Stack, path: Path, action: str) -> CompletedProcess[str]:
    with path.open("rb") as file:
        return stack.run_once("backup", "python", "-m", "stackops.backup", action, stdin=file)
