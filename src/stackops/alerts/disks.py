"""A disk that is filling. Each service watches the disks that only it can see, so this needs no Airflow."""

import logging
import shutil
from pathlib import Path

from stackkit import alerts

log = logging.getLogger(__name__)

GB = 10**9


def is_filling(used: int, free: int) -> bool | None:
    """None just above the limit, so that a disk which hovers there makes one alert."""
    limit = min(max((used + free) / 10, GB), 20 * GB)
    return True if free < limit else False if free > 1.5 * limit else None


def watch(folder: Path, holding: str) -> None:
    try:
        total, used, free = shutil.disk_usage(folder)
    except OSError as error:
        log.warning("Could not measure the disk of %s: %s", holding, error)
        return
    key = f"disk/{total}"  # Two containers that see one disk agree on its size, and on little else.
    if filling := is_filling(used, free):
        body = (
            f"The disk that holds {holding} has {free / GB:.1f} GB free, of {(used + free) / GB:.0f} GB.\n"
            "Postgres and the backups stop when it is full. `docker system df` shows what Docker keeps there."
        )
        alerts.send("A disk is filling", body, key=key)
    elif filling is not None:
        alerts.resolve(key)
