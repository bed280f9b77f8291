"""A kind of file that a partner sends, and the tasks that take it in."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from stackkit import settings
from stackkit.intake.closed_days import closed_days
from stackkit.intake.declaration import Declaration
from stackkit.intake.location import conflicts

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator


@dataclass(frozen=True)
class Source(Declaration):
    """A file that arrives for each day or hour, on SFTP, on S3 or in a folder, and the table that it goes into.

    docs/files.md describes each field. A declaration that cannot work raises ValueError.
    The methods make tasks, and take an operator's usual arguments.
    """

    def wait(self, task_id: str = "wait_for_file", **options: Any) -> BaseOperator:
        """Waits, without a worker slot, until the file is complete. Later corrections run the period again."""
        from stackkit.intake.sensor import FileSensor

        if self.closed_days_setting:
            closed_days(self.closed_days_setting)  # A mistake shows now, as an import error.
        defaults = {
            "timeout": settings.get("INTAKE_WAIT_TIMEOUT"),
            "poke_interval": settings.get("INTAKE_POLL_INTERVAL"),
            "retries": settings.get("INTAKE_RETRIES"),
            "retry_delay": timedelta(seconds=settings.get("INTAKE_RETRY_DELAY")),
        }
        return self._checked(FileSensor(task_id=task_id, source=self, **defaults | options))

    def load(self, task_id: str = "load", **options: Any) -> BaseOperator:
        """Replaces the period's rows with the file's, in one transaction."""
        from stackkit.intake.operators import FileToPostgresOperator

        return self._checked(FileToPostgresOperator(task_id=task_id, source=self, **options))

    def write_archive(self, task_id: str = "archive", **options: Any) -> BaseOperator:
        """Writes the file's rows as Parquet. It stays a hidden draft until `check()` has passed."""
        from stackkit.intake.operators import FileToParquetOperator

        if not self.archive:
            raise ValueError(f"Source {self.name} has no archive. Give it one, like archive='x/%Y-%m-%d.parquet'.")
        return self._checked(FileToParquetOperator(task_id=task_id, source=self, **options))

    def check(self, task_id: str = "check", **options: Any) -> BaseOperator:
        """Fails if the table's rows or total differ from the ledger's, and moves the archive into place."""
        from stackkit.intake.operators import LedgerCheckOperator

        return self._checked(LedgerCheckOperator(task_id=task_id, source=self, **options))

    def _checked(self, task: BaseOperator) -> BaseOperator:
        from stackkit.periods import cadence_of

        if dag := task.get_dag():
            self.check_schedule(cadence_of(dag.timetable))
            sources = [getattr(each, "source", None) for each in dag.tasks]
            if conflict := conflicts(each.location for each in sources if isinstance(each, Source)).get(self.name):
                raise ValueError(conflict)
        return task
