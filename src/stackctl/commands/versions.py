"""`stack versions`"""

import argparse
import shutil
import tarfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from stackctl import sources
from stackctl.errors import Problem
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "versions",
        help="list the versions that a day's file has had, or save one",
        epilog="example: stack versions orders 2026-03-01 --save 41",
    )
    sources.add_period_arguments(parser)
    parser.add_argument("--save", type=int, metavar="VERSION", help="write that version's files into this folder")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    if args.save is None:
        sources.tool(stack, "versions", "list", args.source, args.period, stdout=None)
        return 0
    with TemporaryFile() as bundle:
        sources.tool(stack, "versions", "save", args.source, args.period, str(args.save), stdout=bundle)
        bundle.seek(0)
        with tarfile.open(fileobj=bundle) as tar:
            targets = {member: Path(Path(member.name).name) for member in tar}
            if taken := [target for target in targets.values() if target.exists()]:
                raise Problem(f"{taken[0]} exists already. Nothing was saved. Run this in another folder.")
            for member, target in targets.items():
                content = tar.extractfile(member)
                assert content
                with target.open("xb") as file:
                    shutil.copyfileobj(content, file)
                print(f"Saved {target}")
    return 0
