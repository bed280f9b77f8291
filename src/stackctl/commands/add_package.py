"""`stack add-package`"""

import argparse
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from stackctl import locking, starting
from stackctl.errors import Problem
from stackctl.preparing import prepare
from stackctl.stack import Stack

REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,. -]+\])?( *[<>=!~][\w.*,<>=!~+ ]+)?")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "add-package",
        help="add Python packages to the image, and restart with it",
        epilog="example: stack add-package apache-airflow-providers-http 'polars>=1'",
    )
    parser.add_argument("packages", nargs="+", metavar="PACKAGE")
    parser.add_argument("--no-restart", action="store_true", help="only change the files in requirements/")
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    for package in args.packages:
        if not REQUIREMENT.fullmatch(package):
            raise Problem(f"{package!r} is not a package. Write it like polars or 'polars>=1'.")
    with _undone_on_failure(stack.root / "requirements"):
        _lock(stack, args.packages)
        if not args.no_restart:
            prepare(stack)
            starting.start(stack)
    print(f"Added to requirements/airflow.in and its lock file: {' '.join(args.packages)}")
    return 0


def _lock(stack: Stack, packages: list[str]) -> None:
    wanted = stack.root / "requirements/airflow.in"
    lines = wanted.read_text("utf-8").splitlines()
    wanted.write_text("\n".join([*lines, *(new for new in packages if new not in lines), ""]), "utf-8")
    locking.lock(stack.root, [])


@contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    try:
        yield
    except BaseException as error:
        for path, content in before.items():
            path.write_bytes(content)
        if isinstance(error, Problem):
            raise Problem(f"{error}\nNothing was changed in requirements/.") from None
        raise
