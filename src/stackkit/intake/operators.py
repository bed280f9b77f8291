"""The tasks that follow the sensor. Each fetches what it needs, so each may run on any worker."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from stackkit.days import run_period
from stackkit.intake.drop import Denied
from stackkit.intake.reading import RefusedFile
from stackkit.paths import output_path

if TYPE_CHECKING:
    from stackkit.intake.source import Source


class SourceOperator(BaseOperator):
    def __init__(self, *, source: Source, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source = source
        # Read from here and never from the source, because a twin swaps these attributes.
        self.sftp_conn_id = source.sftp_conn_id
        self.warehouse_conn_id = source.warehouse_conn_id

    def archive_path(self, context: Any) -> Path:
        assert self.source.archive
        return output_path(self.source.slot(run_period(context)).key.strftime(self.source.archive))


class FileToPostgresOperator(SourceOperator):
    """Replaces the period's rows, and returns how many there are."""

    def execute(self, context: Any) -> int:
        from stackkit.intake import ledger
        from stackkit.intake.load import load

        with _no_retry_after(RefusedFile, Denied), ledger.connect(self.warehouse_conn_id) as db:
            rows = load(db, self.source, run_period(context), self.sftp_conn_id, ledger.run_of(context))
        self.log.info("Loaded %d rows into %s.", rows, self.source.table)
        return rows


class FileToParquetOperator(SourceOperator):
    """Drafts the period's archive, which the check moves into place."""

    def execute(self, context: Any) -> None:
        from stackkit.intake.archive import write_draft

        if not any(isinstance(task, LedgerCheckOperator) for task in self.get_flat_relatives(upstream=False)):
            raise AirflowFailException(f"Nothing would move this archive into place. Put check() after {self.task_id}.")
        with _no_retry_after(RefusedFile, Denied):
            write_draft(self.source, run_period(context), self.sftp_conn_id, self.archive_path(context))


class LedgerCheckOperator(SourceOperator):
    """Compares the table with the ledger, and publishes the archive if there is one."""

    def execute(self, context: Any) -> None:
        from stackkit.intake import ledger
        from stackkit.intake.load import OutOfStep, compare_with_ledger

        period = run_period(context)
        with _no_retry_after(OutOfStep), ledger.connect(self.warehouse_conn_id) as db:
            entry = compare_with_ledger(db, self.source, period)
        self.log.info("%s holds the file's %d rows.", self.source.table, entry.row_count)
        if self.source.archive:
            with _no_retry_after(OutOfStep, RefusedFile, Denied):
                self._publish_archive(context, entry.sha256)

    def _publish_archive(self, context: Any, sha256: str | None) -> None:
        from stackkit.intake.archive import publish, write_draft
        from stackkit.intake.load import OutOfStep

        target = self.archive_path(context)
        if publish(target, sha256):
            return
        self.log.info("No draft of %s is from the file that was loaded. Writing it again.", target)
        write_draft(self.source, run_period(context), self.sftp_conn_id, target)
        if not publish(target, sha256):
            raise OutOfStep(
                f"The file has changed since it was loaded, so {target} was left as it is. "
                "A correction runs again by itself; otherwise clear the whole run."
            )


@contextmanager
def _no_retry_after(*final: type[Exception]) -> Iterator[None]:
    try:
        yield
    except final as error:
        raise AirflowFailException(str(error)) from None
