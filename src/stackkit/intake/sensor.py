"""The task that waits for a period's file."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.providers.sftp.sensors.sftp import SFTPSensor
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout, AirflowSkipException

from stackkit import settings
from stackkit.days import run_period
from stackkit.intake.declaration import Declaration
from stackkit.intake.location import ExpectedFile
from stackkit.intake.stores.base import Denied, Unreachable
from stackkit.intake.waiting import FilePoller, FileStatus, FileTrigger

if TYPE_CHECKING:
    from stackkit.intake.versions import Version

LINGER = 3  # Seconds. Deferring and resuming would take longer.
LATER = "When a complete file arrives, this runs again by itself."


class FileSensor(SFTPSensor):
    """Waits, in the triggerer, until the file is complete, and returns its path."""

    # The keeper cannot import DAG files. It finds `watch` in the serialised DAG.
    template_fields: Sequence[str] = (*SFTPSensor.template_fields, "watch")
    look_once = False  # Set by `stack run`, which waits only for a file that is being written.

    def __init__(self, *, source: Declaration, **kwargs: Any) -> None:
        super().__init__(path=source.path, sftp_conn_id=source.location.conn_id, deferrable=True, **kwargs)
        self.source = source
        self.warehouse_conn_id = source.warehouse_conn_id
        self.watch = source.location.to_json()

    def execute(self, context: Any) -> str:
        began = time.time()
        return self._proceed(context, asyncio.run(FilePoller(self._expected(context)).look(LINGER)), began)

    def execute_complete(self, context: Any, event: Any = None) -> Any:
        status = FileStatus(**{name: value for name, value in event.items() if name != "timed_out"})
        if event["timed_out"]:
            self._time_out(context, status)
        return self._proceed(context, status, time.time())

    def _expected(self, context: Any) -> ExpectedFile:
        return self.source.location.expected(run_period(context))

    def _proceed(self, context: Any, status: FileStatus, began: float) -> str:
        if status.state in ("missing", "incomplete") or status.has_checksum:
            status = self._consult_copy(self._expected(context), status)
        elif status.state == "growing":
            status = self._recognise(self._expected(context), status)
        wait_while = self._worth_waiting_for(context)
        if status.state not in (*wait_while, "unreachable"):
            return self._conclude(context, status)
        deadline = self._deadline(context, began)
        if time.time() >= deadline:
            self._time_out(context, status)
        if status.state == "unreachable":
            self._record(context, status)
            raise Unreachable(status.detail)
        left, expected = deadline - time.time(), self._expected(context)
        self.log.info("%s Waiting up to %.0f s more.", status.detail, left)
        arguments = (wait_while, deadline, self.poke_interval, asdict(status), asdict(expected))
        self.defer(
            trigger=FileTrigger(expected.conn_id, expected.path, *arguments),
            method_name="execute_complete",
            timeout=timedelta(seconds=left + 30),  # Only matters if no triggerer runs.
        )

    def _consult_copy(self, expected: ExpectedFile, status: FileStatus) -> FileStatus:
        """A kept copy stands in for a file that has gone. To compare a file with its checksum, it is kept first."""
        from stackkit.intake import ledger
        from stackkit.intake.fetch import Unsteady, current_version, fetch

        with ledger.connect(self.warehouse_conn_id) as db:
            try:
                version = fetch(db, expected) if status.has_checksum else current_version(db, expected)
            except Unsteady as error:
                return FileStatus("growing", str(error)) if status.has_checksum else status
            except (Unreachable, Denied) as error:
                return FileStatus("denied" if isinstance(error, Denied) else "unreachable", str(error))
        if version.mismatch and not version.chosen_at:
            return replace(status, state="mismatch", detail=str(version.problem))
        if status.state == "ready" or not version.kept:
            return status
        self.log.info("%s The copy that came on %s is used.", status.detail, version.received_at.date())
        return _ready(expected, version)

    def _recognise(self, expected: ExpectedFile, status: FileStatus) -> FileStatus:
        """A file that has been taken as it is, such as by `stack upload`, need not settle."""
        from stackkit.intake import ledger, versions

        with ledger.connect(self.warehouse_conn_id) as db:
            last = next(reversed(versions.of(db, expected)), None)
        if last and last.stamp == status.stamp and not (last.problem or expected.quiet):
            return _ready(expected, last)
        return status

    def _worth_waiting_for(self, context: Any) -> list[str]:
        period = run_period(context)
        if self.look_once or time.time() - period.end.timestamp() > settings.get("INTAKE_LONG_PAST"):
            return ["growing"]
        return ["growing", "mismatch", "incomplete", *([] if self.source.skip_reason(period.day) else ["missing"])]

    def _deadline(self, context: Any, began: float) -> float:
        # Retries keep max_tries and so share the clock. Clearing the task raises it, which starts a new one.
        store, max_tries = context["task_state_store"], context["ti"].max_tries
        clock = store.get("clock")
        if not clock or clock["max_tries"] != max_tries:
            clock = {"max_tries": max_tries, "began": began}
            store.set("clock", clock)
        return float(clock["began"] + self.timeout)

    def _conclude(self, context: Any, status: FileStatus) -> str:
        if status.state == "ready":
            self.log.info("%s is complete.", status.detail)
            return status.detail
        self._record(context, status)
        if status.state == "denied":
            raise AirflowFailException(status.detail)
        if status.state == "missing" and (reason := self.source.skip_reason(run_period(context).day)):
            raise AirflowSkipException(f"{status.detail} {reason}{self._later}")
        if self.look_once:
            raise AirflowFailException(f"{status.detail} Send it with `scripts/stack upload`, or name another day.")
        raise AirflowFailException(f"{status.detail} Its period is long past, so it is not waited for. {LATER}")

    def _time_out(self, context: Any, status: FileStatus) -> NoReturn:
        self._record(context, status)
        raise AirflowSensorTimeout(f"Gave up after {self.timeout:g} s. {status.detail}{self._later}")

    @property
    def _later(self) -> str:
        return "" if self.look_once else f" {LATER}"

    def _record(self, context: Any, status: FileStatus) -> None:
        """So that the keeper runs the period again when the file or the server is back, even unchanged."""
        from stackkit.intake import ledger

        outcome = "unreachable" if status.state in ("unreachable", "denied") else "missing"
        with ledger.connect(self.warehouse_conn_id) as db:
            ledger.record(db, self._expected(context), outcome, run=ledger.run_of(context), detail=status.detail)


def _ready(expected: ExpectedFile, version: Version) -> FileStatus:
    return FileStatus("ready", expected.path if expected.several == "all" else version.files[0].path)
