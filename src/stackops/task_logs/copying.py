"""The keeper's chore: copies each log that has changed since the last was copied."""

import hashlib
import math
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING

from airflow.configuration import conf

from stackkit import alerts, settings
from stackops.errors import Problem
from stackops.files import replacing
from stackops.task_logs import parse

if TYPE_CHECKING:
    from stackops.task_logs.bucket import Bucket

QUIET_SECONDS = 5  # A log that is still being written waits for a pause.
ROUND_SECONDS = 600


class Copier:
    """Goes by each file's ctime, which unlike its mtime is also new when an old log is moved or unpacked here."""

    def __init__(self) -> None:
        self.root = Path(conf.get_mandatory_value("logging", "base_log_folder"))
        self.bucket: Bucket | None = None

    def copy_logs(self, _view: object) -> None:
        try:
            self.copy(time.time() - QUIET_SECONDS)
        except Problem as problem:
            advice = f"{problem}\nThe logs stay on this machine, and are copied once that is put right."
            alerts.send("Task logs are not reaching S3", advice, key="task-logs", after=timedelta(minutes=15))
        else:
            alerts.resolve("task-logs")

    def copy(self, until: float) -> None:
        from stackops.task_logs.bucket import Bucket  # boto3 is heavy, and few use it.

        self.bucket = self.bucket or Bucket(settings.get("LOGS_REMOTE"))
        since, deadline = copied_until(self.root), time.monotonic() + ROUND_SECONDS
        reached = since
        try:
            for changed, path in sorted(each for each in self._logs() if since <= each[0] < until):
                reached = changed
                if time.monotonic() > deadline:
                    return
                self._put(self.bucket, path)
            reached = until
        finally:
            with replacing(_mark(self.root), 0o664) as file:
                file.write(repr(reached).encode())

    def _logs(self) -> Iterator[tuple[float, Path]]:
        for folder, folders, names in os.walk(self.root):
            if Path(folder) == self.root and "dag_processor" in folders:
                folders.remove("dag_processor")
            for path in (Path(folder, name) for name in names if ".log" in name and not name.startswith(".")):
                with suppress(FileNotFoundError):
                    if stat.S_ISREG((facts := path.lstat()).st_mode):
                        yield facts.st_ctime, path

    def _put(self, bucket: "Bucket", path: Path) -> None:
        # Never through a link, which a task could point at the keeper's secrets. A copy cannot grow while it is sent.
        with suppress(FileNotFoundError), SpooledTemporaryFile(1 << 23) as copy:
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as log:
                shutil.copyfileobj(log, copy)
            copy.seek(0)
            bucket.put(str(path.relative_to(self.root)), copy)


def copied_until(root: Path) -> float:
    """A log whose ctime is earlier needs no copying, and may be removed."""
    if not settings.get("LOGS_REMOTE"):
        return math.inf
    return float(mark.read_text()) if (mark := _mark(root)).exists() else 0


def _mark(root: Path) -> Path:
    """One for each address, so that a new bucket gets all that is still here."""
    place = str(parse(settings.get("LOGS_REMOTE")))
    return root / f".copied-{hashlib.sha256(place.encode()).hexdigest()[:12]}"
