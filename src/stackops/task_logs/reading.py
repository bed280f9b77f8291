"""Airflow's `logging_config_class` while LOGS_REMOTE is set. It looks here for LOGGING and REMOTE_TASK_LOG."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from airflow.configuration import conf

from stackkit import settings
from stackops.airflow_compat.log_config import DEFAULT_LOGGING_CONFIG
from stackops.errors import Problem

if TYPE_CHECKING:
    from stackops.task_logs.bucket import Bucket


class LogsInS3:
    processors = ()

    def upload(self, path: object, ti: Any = None) -> None:
        """The keeper does that."""

    def stream(self, relative_path: str, ti: Any) -> tuple[list[str], list[Iterator[str]]]:
        """Where the lines come from, and the lines of each file. A log that is still here is the newer one."""
        local = Path(conf.get_mandatory_value("logging", "base_log_folder"), relative_path)
        # With a log come those of its triggers and of remote workers, whose names begin alike.
        if any(local.parent.glob(f"{local.name}*")) or not settings.get("LOGS_REMOTE"):
            return [], []
        try:
            paths = self._bucket.paths(relative_path)
            return [f"{self._bucket.address}: {path}" for path in paths], [_lines(self._fetch(each)) for each in paths]
        except Problem as problem:
            return [str(problem)], []

    @cached_property
    def _bucket(self) -> "Bucket":
        from stackops.task_logs.bucket import Bucket  # Of all that load this file, only the API server needs boto3.

        return Bucket(settings.get("LOGS_REMOTE"))

    def _fetch(self, path: str) -> IO[bytes]:
        file = TemporaryFile()  # noqa: SIM115 - `_lines` closes it.
        self._bucket.get(path, file)
        file.seek(0)
        return file


def _lines(file: IO[bytes]) -> Iterator[str]:
    with file:
        yield from (line.decode(errors="replace").rstrip("\n") for line in file)


LOGGING = DEFAULT_LOGGING_CONFIG
REMOTE_TASK_LOG = LogsInS3()
