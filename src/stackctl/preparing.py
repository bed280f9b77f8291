"""What comes before a start: the settings and the machine are checked, and the images are built."""

import os

from stackctl import backups, defaults, dotenv, images, machine
from stackctl.building import build
from stackctl.errors import Problem
from stackctl.files import make_folder
from stackctl.stack import EXTRAS, Stack
from stackkit import settings


def prepare(stack: Stack, *, build_images: bool = True, refresh: bool = False, whole_stack: bool = True) -> None:
    """With `refresh`, base images are pulled again and nothing is taken from the build cache."""
    if whole_stack:  # One or two services need neither its port nor its memory.
        check(stack)
    dags = (stack.root / "dags").stat()
    if "AIRFLOW_UID" not in stack.settings and not dags.st_mode & os.X_OK and dags.st_uid:
        dotenv.remember(stack.root, {"AIRFLOW_UID": str(dags.st_uid)}, "Only this user can read dags/.")
    backups.folder(stack).mkdir(parents=True, exist_ok=True)  # Docker would make these root's.
    (stack.root / settings.get("INCOMING_DIR", stack.settings)).mkdir(parents=True, exist_ok=True)
    make_folder(stack.root / "include")

    def build_all() -> None:
        if build_images:
            print("Building the images (some minutes the first time)")
            build(stack, to_build(stack), refresh=refresh)

    images.ensure_bases(stack, refresh=refresh, meanwhile=build_all)


def check(stack: Stack) -> None:
    if mistakes := settings.mistakes(stack.settings):
        raise Problem("\n".join([*(f"{what} {fix}" for what, fix in mistakes), "Nothing was changed."]))
    dotenv.for_tasks(stack.root)  # Refuses what could not reach them.
    for finding in machine.check(stack):
        if finding.fatal:
            raise Problem(f"{finding.subject}: {finding.what} {finding.fix}")
        if finding.fix:
            print(f"Warning, {finding.subject}: {finding.what}. {finding.fix}")


def build_airflow_image(stack: Stack) -> None:
    images.ensure_bases(stack)
    build(stack, ["secrets"])


def to_build(stack: Stack) -> list[str]:
    """A service for each image. Compose 1 wants even that of a stand-in with no replicas, unless its profile is off."""
    hidden = defaults.chosen_at_init(stack.root).get("SFTP_STANDIN") == "0" and "standins" not in stack.profiles
    standins = [
        service
        for service in ("sftp", "databricks")
        if service in stack.services or not (hidden or images.exists(images.name(stack, service)))
    ]
    return ["secrets", *standins, *(service for service in EXTRAS.values() if service in stack.services)]
