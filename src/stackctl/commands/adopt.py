"""`stack adopt`"""

import argparse
import json
import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from stackctl import dotenv, starting
from stackctl.adopt import files
from stackctl.adopt.old import OldDeployment, keys_in
from stackctl.errors import Problem
from stackctl.preparing import prepare
from stackctl.stack import QUIET, Stack

EXAMPLES = """examples:
  stack adopt ../airflow
  stack adopt ../airflow --dump airflow.dump --fernet-key-file key.txt

The old deployment is only read. See docs/migrating.md."""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "adopt", help="take over the DAGs and history of Airflow's own Compose file", epilog=EXAMPLES
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="the old deployment")
    parser.add_argument("--dump", type=Path, metavar="FILE", help="from pg_dump -Fc; default: take one")
    parser.add_argument("--fernet-key-file", type=Path, metavar="FILE", help="default: look for it in DIR")
    parser.add_argument("--replace", action="store_true", help="even if this stack has history of its own")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    old = OldDeployment(args.folder)
    try:
        _check(args, old, stack)
        paths = files.to_copy(old.folder, stack.root)
        with TemporaryFile(buffering=0) as request:
            _write_request(args, old, stack, request)
            prepare(stack)
            stack.run_once("secrets")
            _start_postgres(stack)
            print("Checking a copy of the old database")
            request.seek(0)
            notes = _step(stack, "prepare", request)
        files.copy(paths, old.folder, stack.root)
    except OSError as error:
        raise Problem(f"Cannot use {error.filename}: {error.strerror}.") from None
    notes += switch_off_clean_up(stack)
    print("Replacing the metadata database")
    starting.take_down(stack)
    _start_postgres(stack)
    notes += _step(stack, "replace")
    stack.run_once("airflow-init")
    notes += _step(stack, "finish")
    starting.start(stack)
    print(f"\nAdopted the database and {len(paths)} files of {old.folder}.\n{notes}", end="")
    if names := old.own_settings():
        print(f"These settings were not brought (see docs/migrating.md): {', '.join(names)}")
    print("Next: `scripts/stack check` names any missing package, and `scripts/stack credentials` the login.")
    return 0


def switch_off_clean_up(stack: Stack) -> str:
    """Where the user has set no retention. Returns what to tell them."""
    kept = {"METADATA_RETENTION_DAYS": "the old history", "LOG_RETENTION_DAYS": "the logs that you copy"}
    unset = [name for name in kept if name not in stack.settings]
    dotenv.remember(stack.root, dict.fromkeys(unset, "0"), "Keeps the adopted history.")
    return "".join(f"{name}=0 in .env keeps {kept[name]}. Set a number to clean up.\n" for name in unset)


def _check(args: argparse.Namespace, old: OldDeployment, stack: Stack) -> None:
    if not (old.folder / "dags").is_dir():
        raise Problem(f"{args.folder} has no dags/. Name the folder that holds Airflow's docker-compose.yaml.")
    if old.folder == stack.root.resolve():
        raise Problem("That is this deployment. Name the old one.")
    if stack.project in old.projects:
        raise Problem(
            f"Both deployments are the Compose project {stack.project}, so this one would replace the old "
            "one's containers. Set COMPOSE_PROJECT_NAME in .env here to another name."
        )
    if any(service.startswith("airflow") for service in old.running):
        raise Problem(
            "The old Airflow is still running, so every DAG would run twice. "
            f"In {old.folder}, run: docker compose stop && docker compose start postgres"
        )


def _write_request(args: argparse.Namespace, old: OldDeployment, stack: Stack, request: IO[bytes]) -> None:
    """A line of JSON and then the dump, so that no key is on a command line."""
    keys = keys_in(args.fernet_key_file.read_bytes()) if args.fernet_key_file else old.fernet_keys()
    if args.fernet_key_file and not keys:
        raise Problem(f"{args.fernet_key_file} holds no Fernet key, which is 44 characters ending in =.")
    options = {"keys": keys, "replace": args.replace, "samples": (stack.root / "dags/samples").exists()}
    request.write(json.dumps(options).encode() + b"\n")
    if args.dump:
        with args.dump.open("rb") as dump:
            shutil.copyfileobj(dump, request)
    else:
        old.dump(request)


def _start_postgres(stack: Stack) -> None:
    stack.compose("up", "--detach", "--no-deps", "--no-recreate", "postgres", **QUIET)


def _step(stack: Stack, name: str, stdin: IO[bytes] | None = None) -> str:
    return stack.run_once("backup", "python", "-m", "stackops.adopt", name, stdin=stdin).stdout
