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
    """Writes the period's archive, and returns its path."""

    def execute(self, context: Any) -> str:
        from stackkit.intake.archive import write_archive

        target = self.archive_path(context)
        with _no_retry_after(RefusedFile, Denied):
            write_archive(self.source, run_period(context), self.sftp_conn_id, target)
        return str(target)


class LedgerCheckOperator(SourceOperator):
    """Compares the table, and the archive if there is one, with the ledger."""

    def execute(self, context: Any) -> None:
        from stackkit.intake import ledger
        from stackkit.intake.load import OutOfStep, compare_with_ledger

        period = run_period(context)
        with _no_retry_after(OutOfStep), ledger.connect(self.warehouse_conn_id) as db:
            entry = compare_with_ledger(db, self.source, period)
        self.log.info("%s holds the file's %d rows.", self.source.table, entry.row_count)
        if self.source.archive:
            from stackkit.intake.archive import archived_hash, write_archive

            # The file changed between the two downloads. If the table is behind, the watcher sees it.
            if archived_hash(target := self.archive_path(context)) != entry.sha256:
                self.log.info("%s is from another version of the file. Writing it again.", target)
                with _no_retry_after(RefusedFile, Denied):
                    write_archive(self.source, period, self.sftp_conn_id, target)


@contextmanager
def _no_retry_after(*final: type[Exception]) -> Iterator[None]:
    try:
        yield
    except final as error:
        raise AirflowFailException(str(error)) from None
