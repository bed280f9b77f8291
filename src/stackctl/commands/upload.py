"""`stack upload`"""

import argparse
import tarfile
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from stackctl.errors import Problem
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "upload",
        help="put files on the SFTP server, under their own names",
        epilog="example: stack upload sales_*.csv",
    )
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--folder", default="sales", help="the folder on the server (default: sales)")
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
        bundle.seek(0)
        stack.tool("upload", args.folder, stdin=bundle, stdout=None)
    return 0
