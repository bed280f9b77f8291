"""Run `dbt deps` for each dbt project under dags/ that lists packages. The stack downloads nothing while it runs, so
commit what this puts into dbt_packages/."""

import argparse
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from stackctl import images, locking, preparing
from stackctl.errors import Problem
from stackctl.stack import Stack


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "dbt-deps",
        help="install the packages of your dbt projects; other options go to `dbt deps`",
        description=__doc__,
        epilog="example: stack dbt-deps --upgrade",
    )
    parser.set_defaults(run=run, passed_on=[])


def run(args: argparse.Namespace, stack: Stack) -> int:
    if not (stack.root / locking.DBT_LOCK).exists():
        raise Problem("This deployment has no dbt. Add it with: scripts/stack add-package dbt-postgres")
    dags = (stack.root / "dags").resolve()
    if not (projects := list(with_packages(dags))):
        raise Problem("No dbt project under dags/ has a packages.yml or a dependencies.yml.")
    preparing.build_airflow_image(stack)
    owner = dags.stat()
    for project in projects:
        options = [f"--user={owner.st_uid}:{owner.st_gid}", f"--volume={dags}:{dags}:z", f"--workdir={project}"]
        options += ["--env=HOME=/tmp", "--entrypoint=dbt"]
        deps = ["deps", "--log-path=/tmp", *args.passed_on]
        if subprocess.run(["docker", "run", "--rm", *options, images.name(stack, "airflow"), *deps]).returncode:
            raise Problem(f"The packages of {project} could not be installed, for the reason above.")
        make_portable(project)
        print(f"Installed the packages of {'dags' / project.relative_to(dags)}. Commit them.")
    return 0


def with_packages(dags: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(dags):
        subfolders.sort()
        if "dbt_project.yml" in files:
            subfolders.clear()  # Its packages are projects too.
            if {"packages.yml", "dependencies.yml"} & set(files):
                yield Path(folder)


def make_portable(project: Path) -> None:
    """dbt links a local package by its full path, and leaves a repository in one from git, which git would not add."""
    for package in (file.parent for file in list(project.glob("*/*/dbt_project.yml"))):
        if package.is_symlink():
            target = os.path.relpath(package.resolve(), package.parent)
            package.unlink()
            package.symlink_to(target)
        elif package.parent.name == "dbt_packages":
            shutil.rmtree(package / ".git", ignore_errors=True)
