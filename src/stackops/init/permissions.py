"""Whether Airflow's user can read the deployment's folders."""

import subprocess
from pathlib import Path

from stackops import errors

HOME = Path("/opt/airflow")


def check_readable(uid: int) -> None:
    folders = [str(HOME / name) for name in ("dags", "plugins", "config")]
    unreadable = ["find", *folders, "-maxdepth", "1", "!", "-readable", "!", "-name", "__pycache__"]
    found = subprocess.run(unreadable, user=uid, group=0, capture_output=True, text=True)
    if found.stdout or found.returncode:
        raise errors.Problem(
            f"Airflow runs as user {uid}, who cannot read dags/, plugins/ or config/. "
            f"Put AIRFLOW_UID={(HOME / 'dags').stat().st_uid or 50000} into .env if that user owns them, "
            "or run: chmod -R a+rX dags plugins config"
        )
