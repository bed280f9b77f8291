"""`stack test`"""

import argparse
import subprocess
from datetime import date
from typing import Any

from stackctl import images, preparing, product
from stackctl.errors import Problem
from stackctl.stack import Stack

HOME = "/opt/airflow"


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "test",
        help="run tests/ in the Airflow image, with none of the stack's secrets; other options go to pytest",
        epilog="example: stack test -k orders",
    )
    parser.set_defaults(run=run, passed_on=[])


def run(args: argparse.Namespace, stack: Stack) -> int:
    if product.is_checkout(stack.root):
        raise Problem("In a clone of the project, tests/ holds the project's tests too. Run: scripts/test")
    images.ensure_bases(stack)
    preparing.build(stack, ["secrets"])
    environment = {
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE": "false",
        "PYTHONPATH": f"{HOME}/dags:{HOME}/plugins:{HOME}/config",
        "STACK_FIRST_START": str(date.today()),
        "STACK_TIMEZONE": stack.settings.get("STACK_TIMEZONE", ""),
    }
    options = [
        f"--user={stack.settings.get('AIRFLOW_UID', '50000')}:0",
        *(f"--env={name}={value}" for name, value in environment.items()),
        *(f"--volume={stack.root / name}:{HOME}/{name}:ro,z" for name in ("dags", "plugins", "config", "tests")),
    ]
    pytest = ["python", "-m", "pytest", "--import-mode=importlib", "-p", "no:cacheprovider", "-o", "testpaths=tests"]
    command = ["docker", "run", "--rm", *options, images.name(stack, "airflow"), *pytest, *args.passed_on]
    return subprocess.run(command).returncode
