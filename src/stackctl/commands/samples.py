"""Write made-up files for any range of days, or remove all made-up data."""

import argparse
from datetime import date
from pathlib import Path
from typing import Any

from stackctl.arguments import day
from stackctl.errors import Problem
from stackctl.stack import Stack

GENERATOR = "sample-data"
ARCHIVE_CLEANER = "dags/samples/remove_sample_archives.py"

EXAMPLES = """examples:
  stack samples write --from 2010-12-01 --to 2010-12-03
  stack samples remove"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("samples", help="write or remove made-up data", description=__doc__, epilog=EXAMPLES)
    parser.set_defaults(run=run)
    actions = parser.add_subparsers(dest="action", required=True)
    write = actions.add_parser("write", help="put sample files on the SFTP stand-in, both ends included")
    write.add_argument("--from", dest="first", type=day, required=True, metavar="DAY")
    write.add_argument("--to", dest="last", type=day, required=True, metavar="DAY")
    actions.add_parser("remove", help="stop the generator for good, and delete its files and rows")


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.action == "write":
        _write(stack, args.first, args.last)
    else:
        _remove(stack)
    return 0


def _write(stack: Stack, first: date, last: date) -> None:
    if "SFTP_HOST" in stack.settings:
        raise Problem("Sample files go only to the SFTP stand-in, and this stack uses an external server.")
    if GENERATOR not in stack.services:
        raise Problem(
            "Sample files go only to the SFTP stand-in, which is switched off. "
            "Put SFTP_STANDIN=1 and SAMPLE_DATA=true into .env, and run: scripts/stack up"
        )
    print(stack.exec(GENERATOR, "sample-data", "write", f"--from={first}", f"--to={last}").stdout, end="")
    print(f"To load them: scripts/stack backfill DAG --from {first} --to {last} --upstream")


def _remove(stack: Stack) -> None:
    # Files first, or a run could load one again after its rows have gone.
    if GENERATOR in stack.services:
        print(stack.exec(GENERATOR, "sample-data", "remove").stdout, end="")
    if scripts := removal_scripts(stack.root):
        stack.sql("\n;\n".join(path.read_text(encoding="utf-8-sig") for path in scripts))
        print(f"Removed the made-up rows of {', '.join(path.parents[1].name for path in scripts)}.")
    if (stack.root / ARCHIVE_CLEANER).exists():
        print(stack.exec("airflow-worker", "python", f"/opt/airflow/{ARCHIVE_CLEANER}").stdout, end="")
    print("If a sample was being loaded just now, run this again once that run has ended.")


def removal_scripts(root: Path) -> list[Path]:
    return sorted((root / "dags").glob("**/sql/remove_samples.sql"))
