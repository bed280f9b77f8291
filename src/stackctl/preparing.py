"""What comes before a start: the machine is checked, and the images are built."""

import os

from stackctl import backups, defaults, dotenv, images, machine
from stackctl.errors import Problem
from stackctl.stack import EXTRAS, QUIET, Stack


def prepare(stack: Stack, *, build: bool = True) -> None:
    for finding in machine.check(stack):
        if finding.fatal:
            raise Problem(f"{finding.subject}: {finding.what} {finding.fix}")
        if finding.fix:
            print(f"Warning, {finding.subject}: {finding.what}. {finding.fix}")
    dags = (stack.root / "dags").stat()
    if "AIRFLOW_UID" not in stack.settings and not dags.st_mode & os.X_OK and dags.st_uid:
        dotenv.remember(stack.root, {"AIRFLOW_UID": str(dags.st_uid)}, "Only this user can read dags/.")
    backups.folder(stack).mkdir(parents=True, exist_ok=True)  # Docker would make it root's.
    images.ensure_bases(stack)
    if build:
        print("Building the images (some minutes the first time)")
        done = stack.compose("build", *to_build(stack), check=False, **QUIET)
        if done.returncode:
            raise Problem("The build failed:\n" + "\n".join((done.stdout + done.stderr).splitlines()[-30:]))


def to_build(stack: Stack) -> list[str]:
    """A service for each image. Compose 1 wants even that of a stand-in with no replicas, unless its profile is off."""
    hidden = defaults.chosen_at_init(stack.root).get("SFTP_STANDIN") == "0" and "standins" not in stack.profiles
    standins = [
        service
        for service in ("sftp", "databricks")
        if service in stack.services or not (hidden or images.exists(images.name(stack, service)))
    ]
    extras = [service for service in EXTRAS.values() if service in stack.services]
    return ["secrets", *standins, *extras[:1]]
