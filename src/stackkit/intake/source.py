"""A kind of file that a partner sends, and the tasks that take it in."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, Literal

from stackkit.intake import settings
from stackkit.intake.naming import Slot, has_hour, slot_of
from stackkit.intake.reading import Column, Layout

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator

    from stackkit.periods import Period


@dataclass(frozen=True)
class Source:
    """docs/files.md describes each field. Declaring a source does not import Airflow."""

    name: str
    path: str  # A strftime pattern.
    columns: Sequence[Column]
    table: str
    _: KW_ONLY
    partition: str  # The table's column that is filled with the file's day or hour.
    period_column: str | None = None  # The file's column that must lie within that day or hour.
    total: str | None = None  # An SQL expression whose sum goes into the ledger.
    checks: Sequence[Path] = ()  # Queries that refuse the file by returning a row.
    archive: str | None = None  # A strftime pattern on the data volume.
    optional: bool = False
    closed_days_setting: str | None = None
    encoding: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    day_first: bool | None = None
    sftp_conn_id: str = "sftp_default"
    warehouse_conn_id: str = "warehouse"

    def __post_init__(self) -> None:
        _ = self.layout  # Raises if the columns are declared wrongly.
        for pattern in filter(None, (self.path, self.archive)):
            step = timedelta(hours=1) if has_hour(self.path) else timedelta(days=1)
            some = datetime(2001, 1, 1)
            others = (some + step, some.replace(day=2), some.replace(month=2), some.replace(year=2002))
            if any(some.strftime(pattern) == other.strftime(pattern) for other in others):
                raise ValueError(
                    f"Source {self.name}: {pattern!r} gives several periods the same name. "
                    "Put %Y, %m and %d in it, and %H for hourly files."
                )
        if str(PurePosixPath(self.path)) != self.path or self.path.endswith(".gz"):
            raise ValueError(
                f"Source {self.name}: write {self.path!r} without './', '//' or '.gz'. "
                "A gzipped file is found under the plain name."
            )

    @property
    def layout(self) -> Layout:
        return Layout(self.columns, self.period_column, self.encoding, self.decimal_mark, self.day_first)

    @property
    def watch(self) -> str:
        """What `watch.changed_files` needs. Braces in values are escaped, so that Jinja leaves it alone."""
        fields = {name: getattr(self, name) for name in ("name", "path", "sftp_conn_id", "warehouse_conn_id")}
        return "{" + json.dumps(fields)[1:].replace("{", "\\u007b")

    def slot(self, period: Period) -> Slot:
        return slot_of(self.name, self.path, period)

    def bounds(self, period: Period) -> tuple[datetime, datetime]:
        """The times that a file's rows may have. Days go from midnight, whenever the DAG runs."""
        if isinstance(hour := self.slot(period).key, datetime):
            return hour, hour + (period.end - period.start)
        first, after = period.day, period.local_end.date()
        return datetime.combine(first, time(), period.zone), datetime.combine(after, time(), period.zone)

    def excuse(self, day: date) -> str | None:
        """Why it is fine for this day to have no file."""
        if self.optional:
            return f"The source {self.name} is optional."
        setting = self.closed_days_setting
        if setting and {day, day.weekday()} & settings.closed_days(setting):
            return f"{day} is a closed day ({setting})."
        return None

    def wait(self, task_id: str = "wait_for_file", **options: Any) -> BaseOperator:
        from stackkit.intake.sensor import FileSensor

        if self.closed_days_setting:
            settings.closed_days(self.closed_days_setting)  # A mistake shows now, as an import error.
        defaults = {
            "timeout": settings.number("INTAKE_WAIT_TIMEOUT"),
            "poke_interval": settings.number("INTAKE_POLL_INTERVAL"),
            "retries": int(settings.number("INTAKE_RETRIES")),
            "retry_delay": timedelta(seconds=settings.number("INTAKE_RETRY_DELAY")),
        }
        return FileSensor(task_id=task_id, source=self, **defaults | options)

    def load(self, task_id: str = "load", **options: Any) -> BaseOperator:
        from stackkit.intake.operators import FileToPostgresOperator

        return FileToPostgresOperator(task_id=task_id, source=self, **options)

    def write_archive(self, task_id: str = "archive", **options: Any) -> BaseOperator:
        from stackkit.intake.operators import FileToParquetOperator

        if not self.archive:
            raise ValueError(f"Source {self.name} has no archive. Give it one, like archive='x/%Y-%m-%d.parquet'.")
        return FileToParquetOperator(task_id=task_id, source=self, **options)

    def check(self, task_id: str = "check", **options: Any) -> BaseOperator:
        from stackkit.intake.operators import LedgerCheckOperator

        return LedgerCheckOperator(task_id=task_id, source=self, **options)
