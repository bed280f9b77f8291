"""Run tests/ with pytest in the Airflow image. Other options go to pytest. In a clone, that is tests/pipelines/.
The tests get none of the stack's secrets, unless one of them uses the fixture run_dag or scratch_warehouse."""

import argparse
import re
import subprocess
from datetime import date
from pathlib import Path
from typing import Any

from stackctl import images, preparing, product, scratch
from stackctl.errors import Problem
from stackctl.stack import Stack

HOME = "/opt/airflow"
PYTHONPATH = f"PYTHONPATH={HOME}/dags:{HOME}/plugins:{HOME}/config:{HOME}"
PYTEST = ["python", "-m", "pytest", "--import-mode=importlib", "-p", "no:cacheprovider", "-o", "testpaths=tests"]
FIXTURES = re.compile(rb"\b(run_dag|scratch_warehouse)\b")


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "test", help="run tests/ in the Airflow image", description=__doc__, epilog="example: stack test -k orders"
    )
    parser.set_defaults(run=run, passed_on=[])


def run(args: argparse.Namespace, stack: Stack) -> int:
    tests = "tests/pipelines" if product.is_checkout(stack.root) else "tests"
    if not (stack.root / tests).is_dir():
        raise Problem(f"There is no folder {tests}/. `scripts/stack new NAME` starts a pipeline with a test.")
    preparing.build_airflow_image(stack)
    pytest = [*PYTEST, "-p", "stackops.run.fixtures", *args.passed_on]
    if uses_fixtures(stack.root / tests):
        options = ["-e", PYTHONPATH, _mount(stack, tests)]
        return scratch.run_inside(stack, pytest, interactive=True, options=options)
    environment = {
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE": "false",
        "STACK_FIRST_START": str(date.today()),
        "STACK_TIMEZONE": stack.settings.get("STACK_TIMEZONE", ""),
    }
    folders = [name for name in ("dags", "include", "plugins", "config", tests) if (stack.root / name).is_dir()]
    options = [
        f"--user={stack.settings.get('AIRFLOW_UID', '50000')}:0",
        f"--env={PYTHONPATH}",
        *(f"--env={name}={value}" for name, value in environment.items()),
        *(_mount(stack, name) for name in folders),
    ]
    return subprocess.run(["docker", "run", "--rm", *options, images.name(stack, "airflow"), *pytest]).returncode


def uses_fixtures(tests: Path) -> bool:
    return any(FIXTURES.search(file.read_bytes()) for file in tests.rglob("*.py"))


def _mount(stack: Stack, folder: str) -> str:
    return f"--volume={stack.root / folder}:{HOME}/{folder}:ro,z"
