"""`stack init`"""

import argparse
import re
import shlex
from pathlib import Path
from typing import Any

from stackctl.errors import Problem
from stackctl.scaffold import deployment


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "init", help="write a new deployment", epilog="example: stack init ~/pipelines --no-samples"
    )
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--no-samples", action="store_true", help="no sample DAGs, data or stand-ins")
    parser.set_defaults(run_anywhere=run)


def run(args: argparse.Namespace) -> int:
    folder = args.folder.resolve()
    # It names the images, and Compose takes the project's name from the folder too.
    name = "-".join(re.findall(r"[a-z0-9]+", folder.name.lower()))
    if not name:
        raise Problem(f"Compose cannot name a project after {folder}. Put a-z or 0-9 in the folder's name.")
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise Problem(f"{args.folder} is not an empty folder. Name a new one. Nothing was changed.")
        deployment.write(
            folder, deployment.owners_files(name) | deployment.our_files(name, samples=not args.no_samples)
        )
    except OSError as error:
        raise Problem(f"Cannot write the deployment: {error.strerror}: {error.filename}") from None
    print(f"Wrote a deployment to {folder}. Start it:\n  cd {shlex.quote(str(args.folder))}\n  scripts/stack up")
    return 0
