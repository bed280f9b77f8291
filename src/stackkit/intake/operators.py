"""The tasks that follow the sensor. They share the file through its kept copy, so each may run on any worker."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from stackkit.days import run_period
from stackkit.facts import digest, record
from stackkit.intake.declaration import Declaration
from stackkit.intake.location import ExpectedFile
from stackkit.intake.reading import RefusedFile
from stackkit.intake.stores.base import Denied, Unreachable
from stackkit.paths import output_path
from stackkit.twins.marks import is_twin

if TYPE_CHECKING:
    from psycopg import Connection


class SourceOperator(BaseOperator):
    def __init__(self, *, source: Declaration, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.source = source
        self.warehouse_conn_id = source.warehouse_conn_id

    def expected(self, context: Any) -> ExpectedFile:
        return self.source.location.expected(run_period(context))

    def archive_path(self, context: Any) -> Path:
        assert self.source.archive
        return output_path(self.expected(context).key.strftime(self.source.archive))

    @contextmanager
    def warehouse(self, context: Any) -> Iterator[Connection]:
        from stackkit.intake import ledger
        from stackkit.intake.load import OutOfStep

        with ledger.connect(self.warehouse_conn_id) as db:
            try:
                yield db
            except (RefusedFile, OutOfStep) as error:  # A retry would not help.
                raise AirflowFailException(str(error)) from None
            except (Unreachable, Denied) as error:
                # So that the keeper runs the period again when the store is back.
                ledger.record(db, self.expected(context), "unreachable", run=ledger.run_of(context), detail=str(error))
                if isinstance(error, Denied):
                    raise AirflowFailException(str(error)) from None
                raise


class FileToPostgresOperator(SourceOperator):
    """Replaces the period's rows, and returns how many there are."""

    def execute(self, context: Any) -> int:
        from stackkit.intake import ledger
        from stackkit.intake.load import facts_of, load

        with self.warehouse(context) as db:
            rows = load(db, self.source, run_period(context), ledger.run_of(context), scratch=is_twin(context["dag"]))
            record(**facts_of(db, self.source, run_period(context)))
        self.log.info("Loaded %d rows into %s.", rows, self.source.table)
        return rows


class FileToParquetOperator(SourceOperator):
    """Drafts the period's archive, which the check moves into place."""

    def execute(self, context: Any) -> None:
        from stackkit.intake.archive import write_draft
        from stackkit.intake.fetch import fetch

        if not any(isinstance(task, LedgerCheckOperator) for task in self.get_flat_relatives(upstream=False)):
            raise AirflowFailException(f"Nothing would move this archive into place. Put check() after {self.task_id}.")
        with self.warehouse(context) as db:
            version = fetch(db, self.expected(context))
            write_draft(db, self.source, run_period(context), version, self.archive_path(context))
        record(digest=version.sha256)


class LedgerCheckOperator(SourceOperator):
    """Compares the table with the ledger, and publishes the archive if there is one."""

    def execute(self, context: Any) -> None:
        from stackkit.intake.load import compare_with_ledger

        with self.warehouse(context) as db:
            entry = compare_with_ledger(db, self.source, run_period(context))
            self.log.info("%s holds the file's %d rows.", self.source.table, entry.row_count)
            if self.source.archive:
                self._publish_archive(db, context, entry.sha256)
        record(digest=entry.sha256 if self.source.archive else digest([]))  # Without an archive it writes nothing.

    def _publish_archive(self, db: Connection, context: Any, sha256: str | None) -> None:
        from stackkit.intake.archive import publish, write_draft
        from stackkit.intake.load import OutOfStep
        from stackkit.intake.replacing import accepted_version

        target = self.archive_path(context)
        if publish(target, sha256):
            return
        self.log.info("No draft of %s is from the file that was loaded. Writing it from the kept copy.", target)
        if (accepted := accepted_version(db, self.expected(context))) and accepted.kept:
            write_draft(db, self.source, run_period(context), accepted, target)
        if not publish(target, sha256):
            raise OutOfStep(
                f"No copy is left of the file that was loaded, to write {target} from. Clear the whole run."
            )
