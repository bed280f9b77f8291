"""Whether Airflow's user can read the deployment's folders."""

import os
import subprocess
from pathlib import Path

from stackops import errors

HOME = Path("/opt/airflow")


def hand_over_include() -> None:
    """Where a deployment has no include/, plain Compose makes one that only root can write to."""
    include, dags = HOME / "include", (HOME / "dags").stat()
    if dags.st_uid and include.exists() and include.stat().st_uid == 0 and not any(include.iterdir()):
        os.chown(include, dags.st_uid, dags.st_gid)


def check_readable(uid: int) -> None:
    folders = [str(HOME / name) for name in ("dags", "plugins", "config", "include") if (HOME / name).exists()]
    unreadable = ["find", *folders, "-maxdepth", "1", "!", "-readable", "!", "-name", "__pycache__"]
    found = subprocess.run(unreadable, user=uid, group=0, capture_output=True, text=True)
    if found.stdout or found.returncode:
        raise errors.Problem(
            f"Airflow runs as user {uid}, who cannot read dags/, plugins/, config/ or include/. "
            f"Put AIRFLOW_UID={(HOME / 'dags').stat().st_uid or 50000} into .env if that user owns them, "
            "or run: chmod -R a+rX dags plugins config include"
        )
