"""Make .venv hold the image's Python packages and stackkit, so that an editor can complete names and check types.
Run it again after adding a package and after an upgrade. The stack itself never uses .venv."""

import argparse
import subprocess
from pathlib import Path
from typing import Any

from stackctl import locking, product
from stackctl.errors import Problem
from stackctl.stack import Stack

# Where a task can import from, besides the packages. include/ is imported by that name, from the root.
ON_THE_PATH = ("dags", "plugins", "config", ".")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "venv",
        help="make .venv, for an editor's completion and types",
        description=__doc__,
        epilog="example: stack venv",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    root, venv = stack.root, stack.root / ".venv"
    if product.is_checkout(root):
        _call(root / "scripts/venv")
        folders = [root / "dags"]  # The tests of the project say for themselves what else they import.
    else:
        uv = locking.uv_folder(root) / "uv"
        print("Installing the image's packages into .venv")
        if not venv.exists():
            _call(uv, "venv", "--quiet", "--no-project", "--python=>=3.11", venv)
        for listed in (root / "requirements/airflow.txt", root / "requirements.txt"):
            if listed.exists():
                _call(uv, "pip", "install", "--quiet", f"--python={venv}", "-r", listed)
        folders = [product.PACKAGES, *(root / name for name in ON_THE_PATH)]
    for packages in venv.glob("lib/python*/site-packages"):
        (packages / "stack.pth").write_text("".join(f"{folder}\n" for folder in folders))
    print(f"Choose this interpreter in your editor: {venv / 'bin/python'}")
    return 0


def _call(*command: str | Path) -> None:
    if subprocess.run(command).returncode:
        raise Problem(".venv could not be made, for the reason above. If it exists, delete it and try again.")
