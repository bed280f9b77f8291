"""`stack upload`"""

import argparse
import json
import tarfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from stackctl import sources
from stackctl.errors import Problem
from stackctl.stack import Stack

NEEDS_FOLDERS = 3  # OpenSSH lets nobody make a folder at the top of the stand-in, so we do it from outside.


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "upload",
        help="put files where their sources look for them, and say whether they will load",
        epilog="example: stack upload orders_*.csv",
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--source", default="", help="which source they are for, if their names fit several")
    parser.add_argument("--folder", default="", help="the folder, if the name alone does not tell it")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    names = [path.name for path in args.files]
    if twice := [name for name in names if names.count(name) > 1]:
        raise Problem(f"Two of these files are named {twice[0]}. Nothing was uploaded.")
    with TemporaryFile() as bundle:
        with tarfile.open(fileobj=bundle, mode="w", dereference=True) as tar:
            for path in args.files:
                if not path.is_file():
                    raise Problem(f"{path} is not a file. Nothing was uploaded.")
                try:
                    tar.add(path, path.name)
                except OSError as error:
                    raise Problem(f"Cannot read {path}: {error.strerror}. Nothing was uploaded.") from None
        options = [f"--source={args.source}", f"--folder={args.folder}"]
        bundle.seek(0)
        done = sources.tool(stack, "upload", *options, stdin=bundle, check=False)
        if done.returncode == NEEDS_FOLDERS:
            folders = [f"/srv/sftp/{name}" for name in json.loads(done.stdout.splitlines()[-1])]
            stack.exec("sftp", "install", "-d", "-o", "partner", "-g", "partner", *folders)
            bundle.seek(0)
            done = sources.tool(stack, "upload", *options, stdin=bundle, check=False)
    print(done.stdout, end="")
    if done.returncode:
        raise Problem(done.stderr.strip() or "The upload failed.")
    return 0
