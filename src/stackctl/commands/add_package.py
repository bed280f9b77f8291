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
from stackctl.scaffold import deployment
from stackctl.stack import Stack

REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,. -]+\])?( *[<>=!~][\w.*,<>=!~+ ]+)?")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "add-package",
        help="add Python packages to the image, and restart with it",
        description="Packages whose names begin with dbt- go into dbt's own environment.",
        epilog="example: stack add-package apache-airflow-providers-http 'polars>=1'",
    )
    parser.add_argument("packages", nargs="+", metavar="PACKAGE")
    parser.add_argument("--no-restart", action="store_true", help="only change the files in requirements/")
    parser.set_defaults(run=run, changes_stack=True)


def run(args: argparse.Namespace, stack: Stack) -> int:
    for package in args.packages:
        if not REQUIREMENT.fullmatch(package):
            raise Problem(f"{package!r} is not a package. Write it like polars or 'polars>=1'.")
    by_file: dict[str, list[str]] = {}
    for package in args.packages:
        file = locking.DBT_WANTED if re.match(r"(?i)dbt[-_.]", package) else "requirements/airflow.in"
        by_file.setdefault(file, []).append(package)
    with _undone_on_failure(stack.root / "requirements"):
        _lock(stack.root, by_file)
        if not args.no_restart:
            prepare(stack)
            starting.start(stack)
    for file, packages in by_file.items():
        print(f"Added to {file} and its lock file: {' '.join(packages)}")
    return 0


def _lock(root: Path, by_file: dict[str, list[str]]) -> None:
    if locking.DBT_WANTED in by_file:
        deployment.write(root, locking.missing_dbt_files(root))
    for file, packages in by_file.items():
        lines = (root / file).read_text("utf-8").splitlines()
        (root / file).write_text("\n".join([*lines, *(new for new in packages if new not in lines), ""]), "utf-8")
    locking.lock(root, [])


@contextmanager
def _undone_on_failure(folder: Path) -> Iterator[None]:
    before = {path: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    try:
        yield
    except BaseException as error:
        for path in {path for path in folder.iterdir() if path.is_file()} - before.keys():
            path.unlink()
        for path, content in before.items():
            path.write_bytes(content)
        if isinstance(error, Problem):
            raise Problem(f"{error}\nNothing was changed in requirements/.") from None
        raise
