"""Once a day, removes old metadata and task logs. Run as a module, it does so now."""

import logging
import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.configuration import conf

from stackkit import alerts, settings
from stackops import progress
from stackops.airflow_compat.cleaning import clean_metadata
from stackops.airflow_compat.sessions import new_session
from stackops.keeper.reruns import before_clean_up
from stackops.pipelines.view import View
from stackops.task_logs.copying import copied_until

log = logging.getLogger(__name__)


def when_due(view: View) -> None:
    now, last = datetime.now(UTC), progress.reached(view.session, "housekeeping")
    if last is None or now - last > timedelta(days=1):
        progress.reach(view.session, "housekeeping", now)
        view.session.commit()
        if last:  # A new stack has nothing to clean.
            clean_or_alert(view)


def clean_or_alert(view: View) -> bool:
    try:
        if days := settings.get("LOG_RETENTION_DAYS"):
            remove_logs(Path(conf.get_mandatory_value("logging", "base_log_folder")), _ago(days))
        if days := settings.get("METADATA_RETENTION_DAYS"):
            _clean_metadata(view, _ago(days))
    except Exception as error:
        view.session.rollback()
        alerts.send("The clean-up failed", f"{error}\nThe next try is in a day.", key="clean-up")
        return False
    alerts.resolve("clean-up")
    return True


def _ago(days: int) -> datetime:
    return datetime.now(UTC) - timedelta(days=days)


def remove_logs(root: Path, before: datetime) -> None:
    copied = copied_until(root)
    for folder, _, names in os.walk(root, topdown=False):
        old_folder = Path(folder).stat().st_mtime < before.timestamp()
        for path in (Path(folder, name) for name in names if ".log" in name):
            if (facts := path.lstat()).st_mtime < before.timestamp() and facts.st_ctime < copied:
                path.unlink()
        if old_folder and Path(folder) != root:
            with suppress(OSError):  # Not empty.
                Path(folder).rmdir()


def _clean_metadata(view: View, before: datetime) -> None:
    before_clean_up(view)
    clean_metadata(view.session, before)
    log.info("Removed the metadata from before %s.", before.date())


if __name__ == "__main__":
    with new_session() as session:
        raise SystemExit(0 if clean_or_alert(View(session)) else 1)
