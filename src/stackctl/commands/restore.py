"""`stack restore`"""

import argparse
import getpass
import json
import os
import sys
from pathlib import Path
from typing import Any

from stackctl import backups, dotenv, restoring
from stackctl.asking import confirm
from stackctl.errors import Problem
from stackctl.preparing import prepare
from stackctl.stack import Stack

EXAMPLES = """examples:
  stack restore backups/manual-20261231T030000Z.tar
  stack restore backups/manual-20261231T030000Z.tar --warehouse
  stack restore s3://KEY:SECRET@s3.amazonaws.com/bucket/airflow"""
TAKES_OVER = (
    "The backup's DAGs come back switched on, with their connections, and go on with that stack's work. "
    "If that stack still runs, stop it first. To only try the backup, add --no-start."
)
NAMES = {"metadata": "Airflow's metadata database", "warehouse": "the warehouse"}


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("restore", help="go back to a backup, also on a new machine", epilog=EXAMPLES)
    parser.add_argument("source", nargs="?", metavar="FILE|ADDRESS", help="default: the address in BACKUP_REMOTE")
    parser.add_argument("--yes", action="store_true", help="do not ask before overwriting")
    for part, name in NAMES.items():
        parser.add_argument(f"--{part}", action="store_true", help=f"restore {name}, and only what else is named")
    parser.add_argument("--keys-only", action="store_true", help="take only the secrets, and keep the databases")
    parser.add_argument("--list", action="store_true", help="only list the backups at the address")
    parser.add_argument("--name", help="which backup at the address (default: the newest)")
    parser.add_argument("--no-start", action="store_true", help="do not start Airflow afterwards")
    parser.add_argument("--no-safety-backup", action="store_true", help="for a database too broken to be saved first")
    parser.add_argument(
        "--trust-history",
        action="store_true",
        help="restore nothing: after lost metadata was restored alone, say that no earlier day ran since its backup",
    )
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.trust_history:
        return _trust_history(args, stack)
    source = args.source or stack.settings.get("BACKUP_REMOTE")
    if not source:
        raise Problem("Name a backup file or an address, or set BACKUP_REMOTE.")
    if args.keys_only and (args.metadata or args.warehouse):
        raise Problem("--keys-only keeps the databases, so it cannot go with --metadata or --warehouse.")
    if "://" in source:
        return _from_address(args, stack, source)
    if args.list or args.name:
        raise Problem("--list and --name go with an address, not with a file.")
    if not (Path(source).is_file() and os.access(source, os.R_OK)):
        raise Problem(f"{source} is not a file that you can read.")
    prepare(stack)
    return _from_file(args, stack, Path(source))


def _trust_history(args: argparse.Namespace, stack: Stack) -> int:
    if args.source or args.metadata or args.warehouse or args.keys_only:
        raise Problem("--trust-history restores nothing. Give it alone, after the restore.")
    confirm(args.yes, "This shows the days from before the restore as done, even if one was left half done since.")
    with backups.postgres_running(stack):
        print(backups.call(stack, "trust-history").stdout, end="")
    return 0


def _from_address(args: argparse.Namespace, stack: Stack, address: str) -> int:
    passphrase = stack.settings.get("BACKUP_PASSPHRASE")
    if not passphrase and sys.stdin.isatty():
        passphrase = getpass.getpass("Passphrase of the backups (empty for this stack's own): ")
    prepare(stack)
    request = json.dumps({"address": address, "passphrase": passphrase, "name": args.name})
    action = "list" if args.list else "fetch"
    answer = stack.run_once("backup", "python", "-m", "stackops.backup", action, stdin=request).stdout.strip()
    if args.list:
        print(answer)
        return 0
    fetched = backups.folder(stack) / answer
    try:
        return _from_file(args, stack, fetched)
    finally:
        fetched.unlink()


def _from_file(args: argparse.Namespace, stack: Stack, path: Path) -> int:
    described = restoring.describe(stack, path)
    print(f"The backup is whole: taken {described['created']}.")
    if args.keys_only:
        if described["has_vault"] and not described["own"]:
            confirm(args.yes, f"This replaces the secrets of {stack.project} with those of another stack.")
        restoring.restore_keys(stack, path, start=not args.no_start)
    else:
        parts = _parts(args, stack, described["parts"])
        if "metadata" in parts and not (described["own"] or args.no_start):
            print(TAKES_OVER)
        confirm(args.yes, f"This replaces {' and '.join(NAMES[part] for part in parts)} of {stack.project}.")
        if described["needs_newer_tools"] and stack.settings.get("NEWER_POSTGRES") != "true":
            dotenv.remember(stack.root, {"NEWER_POSTGRES": "true"}, "To read a backup from a newer Postgres.")
            prepare(stack)
        safety = not args.no_safety_backup
        restoring.restore(stack, path, parts=parts, start=not args.no_start, safety_backup=safety, described=described)
    print("Restored.")
    return 0


def _parts(args: argparse.Namespace, stack: Stack, held: list[str]) -> list[str]:
    if named := [part for part in NAMES if getattr(args, part)]:
        if missing := [part for part in named if part not in held]:
            raise Problem(f"This backup does not hold {NAMES[missing[0]]}. Nothing was changed.")
        return named
    if not (parts := restoring.default_parts(held, stack.settings)):
        raise Problem("This backup holds only the warehouse, and yours is an outside one. Add --warehouse.")
    if parts != held:
        print("The outside warehouse is left alone. To restore it too, add --metadata --warehouse.")
    return parts
