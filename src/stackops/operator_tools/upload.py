"""Hands the files of the tar stream on standard input to the keeper: see stackops.keeper.uploads."""

import argparse
import json
import shutil
import sys
import tarfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Client
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from stackops import errors

SOCKET = Path(gettempdir(), "uploads.socket")
PATIENCE = 120  # For a keeper that is starting.
NEEDS_FOLDERS = 3  # The exit status with which the command line is asked to make folders on the stand-in.


def ask(files: list[Path], source: str, folder: str) -> Iterator[str]:
    with _keeper() as keeper:
        try:
            keeper.send((files, source, folder))
            while isinstance(answer := keeper.recv(), str):
                yield answer
        except (EOFError, OSError):
            raise errors.Problem("The keeper stopped during the upload. Upload the files again.") from None
    if isinstance(answer, list):
        print(json.dumps(answer))
        sys.exit(NEEDS_FOLDERS)
    if answer:
        raise answer


def _keeper() -> Any:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        try:
            return Client(str(SOCKET))
        except (FileNotFoundError, ConnectionRefusedError):
            time.sleep(0.2)
    raise errors.Problem("The keeper does not answer. Nothing was uploaded. Try: scripts/stack doctor")


def _unpack(folder: Path) -> Iterator[Path]:
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as bundle:
        for member in bundle:
            content = bundle.extractfile(member)
            assert content
            with (path := folder / Path(member.name).name).open("wb") as file:
                shutil.copyfileobj(content, file)
            yield path


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--source", default="")
    parser.add_argument("--folder", default="")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        for line in ask(list(_unpack(Path(folder))), args.source, args.folder):
            print(line)


if __name__ == "__main__":
    errors.run(main)
