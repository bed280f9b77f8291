"""The task that waits for a period's file."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.providers.sftp.sensors.sftp import SFTPSensor
from airflow.sdk.exceptions import AirflowFailException, AirflowSensorTimeout, AirflowSkipException

from stackkit.days import run_period
from stackkit.intake import settings
from stackkit.intake.drop import Unreachable
from stackkit.intake.waiting import FileTrigger, Lookout, Sight

if TYPE_CHECKING:
    from stackkit.intake.source import Source

LINGER = 3  # Seconds. Deferring and resuming would take longer.
LATER = "When a complete file arrives, this runs again by itself."


class FileSensor(SFTPSensor):
    """Waits, in the triggerer, until the file is complete, and returns its path."""

    # The keeper cannot import DAG files. It finds `watch` in the serialised DAG.
    template_fields: Sequence[str] = (*SFTPSensor.template_fields, "watch")

    def __init__(self, *, source: Source, **kwargs: Any) -> None:
        super().__init__(path=source.path, sftp_conn_id=source.sftp_conn_id, deferrable=True, **kwargs)
        self.source = source
        self.warehouse_conn_id = source.warehouse_conn_id
        self.watch = source.watch

    def execute(self, context: Any) -> str:
        began = time.time()
        path = self.source.slot(run_period(context)).path
        sight = asyncio.run(Lookout(self.sftp_conn_id, path).look(linger=LINGER))
        wait_while = self._worth_waiting_for(context)
        if sight.state not in (*wait_while, "unreachable"):
            return self._conclude(context, sight)
        deadline = self._deadline(context, began)
        if time.time() >= deadline:
            self._time_out(context, sight)
        if sight.state == "unreachable":
            raise Unreachable(sight.detail)
        left = deadline - time.time()
        self.log.info("%s Waiting up to %.0f s more.", sight.detail, left)
        self.defer(
            trigger=FileTrigger(self.sftp_conn_id, path, wait_while, deadline, self.poke_interval, asdict(sight)),
            method_name="execute_complete",
            timeout=timedelta(seconds=left + 30),  # Only matters if no triggerer runs.
        )

    def execute_complete(self, context: Any, event: Any = None) -> Any:
        sight = Sight(event["state"], event["detail"])
        if event["timed_out"]:
            self._time_out(context, sight)
        return self._conclude(context, sight)

    def _worth_waiting_for(self, context: Any) -> list[str]:
        period = run_period(context)
        if time.time() - period.end.timestamp() > settings.number("INTAKE_LONG_PAST"):
            return ["growing"]
        return ["growing", "mismatch"] if self.source.excuse(period.day) else ["growing", "mismatch", "missing"]

    def _deadline(self, context: Any, began: float) -> float:
        # Retries keep max_tries and so share the clock. Clearing the task raises it, which starts a new one.
        store, max_tries = context["task_state_store"], context["ti"].max_tries
        clock = store.get("clock")
        if not clock or clock["max_tries"] != max_tries:
            clock = {"max_tries": max_tries, "began": began}
            store.set("clock", clock)
        return float(clock["began"] + self.timeout)

    def _conclude(self, context: Any, sight: Sight) -> str:
        if sight.state == "ready":
            self.log.info("%s is complete.", sight.detail)
            return sight.detail
        if sight.state == "unreachable":
            raise Unreachable(sight.detail)
        if sight.state == "denied":
            raise AirflowFailException(sight.detail)
        self._record_missing(context, sight)
        if sight.state == "missing" and (excuse := self.source.excuse(run_period(context).day)):
            raise AirflowSkipException(f"{sight.detail} {excuse} {LATER}")
        raise AirflowFailException(f"{sight.detail} Its period is long past, so it is not waited for. {LATER}")

    def _time_out(self, context: Any, sight: Sight) -> NoReturn:
        self._record_missing(context, sight)
        raise AirflowSensorTimeout(f"Gave up after {self.timeout:g} s. {sight.detail} {LATER}")

    def _record_missing(self, context: Any, sight: Sight) -> None:
        """So that a file that comes back unchanged still counts as news."""
        from stackkit.intake import ledger

        with ledger.connect(self.warehouse_conn_id) as db:
            slot = self.source.slot(run_period(context))
            ledger.record(db, slot, "missing", run=ledger.run_of(context), detail=sight.detail)
