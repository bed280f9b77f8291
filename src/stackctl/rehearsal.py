"""Tries a change beside the running stack, so that one that would fail is refused before anything stops."""

import re

from stackctl import backups, docker, images, product
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack
from stackkit import settings


def rehearse(stack: Stack, *, airflow: bool, dags: bool) -> None:
    """Images, settings and migrations; if asked, also Airflow's configuration and plugins, and the DAG files."""
    try:
        _try_images(stack)
        if backups.is_up(stack, "postgres"):
            stack.run_once("rehearsal")
        if airflow:
            print("Trying the change before anything stops")
            stack.run_cli("python", "-m", "stackops.airflow_compat.configuration")
        if dags and (done := stack.run_cli("python", "-m", "stackops.check", "--imports-only", check=False)).returncode:
            raise Problem(f"{done.stdout}{done.stderr}Each DAG file must import on the new release.")
    except Problem as problem:
        pulled = dags and product.is_checkout(stack.root)
        advice = " If it came with `git pull`, put that right now, or check out the earlier commit." if pulled else ""
        raise Problem(f"{problem}\nThe change was refused, and nothing was stopped.{advice}") from None


def _try_images(stack: Stack) -> None:
    services = stack.compose("config", **QUIET).stdout.partition("services:\n")[2]
    for service in re.split(r"(?m)^ {0,2}(?=\S)", services):
        image = re.search(r"(?m)^    image: (\S+)", service)
        pulled = image and not re.search(r"(?m)^    (build|profiles|pull_policy):", service)
        if image and pulled and not images.exists(image[1]) and (error := images.pull(image[1])):
            raise Problem(f"The image {image[1]} cannot be pulled: {error}")
    postgres = settings.get("POSTGRES_IMAGE", stack.settings)
    if docker.run("run", "--rm", "--entrypoint=test", postgres, "-d", "/usr/lib/postgresql/17", check=False).returncode:
        raise Problem(f"POSTGRES_IMAGE is {postgres}. The stack's data needs a Postgres 17 on Debian.")
