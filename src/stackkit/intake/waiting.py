"""One look for a file, and the trigger that repeats it. Neither downloads anything."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from airflow.triggers.base import BaseTrigger, TriggerEvent

from stackkit import settings
from stackkit.intake.delivery import Finder, SettleTimer
from stackkit.intake.location import ExpectedFile
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Denied, Store, Unreachable

State = Literal["ready", "missing", "incomplete", "growing", "mismatch", "unreachable", "denied"]


@dataclass(frozen=True)
class FileStatus:
    state: State
    detail: str  # The file's path when it is ready, otherwise a sentence.
    stamp: str | None = None  # Empty if nothing is there.
    has_checksum: bool = False


class FilePoller:
    def __init__(self, expected: ExpectedFile) -> None:
        self.expected = expected
        self._timer = SettleTimer()

    async def look(self, linger: float = 0) -> FileStatus:
        """`linger` is how many seconds are worth spending on a file that has nearly settled."""
        try:
            async with open_store(self.expected.root, self.expected.conn_id) as store:
                return await self._look(store, linger)
        except Unreachable as error:
            return FileStatus("unreachable", str(error))
        except Denied as error:
            return FileStatus("denied", str(error))

    async def _look(self, store: Store, linger: float) -> FileStatus:
        finder = Finder(store)
        delivery = await finder.find(self.expected)
        if not delivery:
            hint = f" Or it is there and may not be read: {finder.denial}" if finder.denial else ""
            return FileStatus("missing", f"{store.title} has no file {self.expected.path}.{hint}", "")
        if delivery.lacks:
            return FileStatus("incomplete", delivery.lacks, delivery.stamp)
        if remaining := self._timer.remaining(delivery, self.expected.quiet):
            if remaining > linger:
                return FileStatus("growing", f"{delivery.path} is still being written.", delivery.stamp)
            await asyncio.sleep(remaining + 0.01)
            return await self._look(store, linger=0)
        path = self.expected.path if self.expected.several == "all" else delivery.path
        return FileStatus("ready", path, delivery.stamp, bool(delivery.checksums))


class FileTrigger(BaseTrigger):
    """Looks until it sees a state that is not in `wait_while`, or until the deadline (Unix time).

    Deferred tasks store this class's path and its arguments, so `sftp_conn_id` keeps its name for any store.
    """

    def __init__(
        self,
        sftp_conn_id: str,
        path: str,
        wait_while: list[str],
        deadline: float,
        interval: float,
        seen: dict[str, Any],
        expected: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.sftp_conn_id = sftp_conn_id
        self.path = path
        self.wait_while = wait_while
        self.deadline = deadline
        self.interval = interval
        self.seen = seen
        self.expected = expected

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = ("sftp_conn_id", "path", "wait_while", "deadline", "interval", "seen", "expected")
        return f"{__name__}.FileTrigger", {name: getattr(self, name) for name in fields}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        expected = ExpectedFile(**self.expected) if self.expected else ExpectedFile(self.path, self.sftp_conn_id)
        poller = FilePoller(expected)
        first = status = FileStatus(**self.seen)
        errors = 0
        try:
            async with asyncio.timeout(self.deadline - time.time()):
                while status.state in self.wait_while or 0 < errors <= settings.get("INTAKE_RETRIES"):
                    # The task has just looked. An event straight after deferring can also fail the task.
                    await asyncio.sleep(self.interval)
                    before, status = status, await poller.look()
                    if first.state == "mismatch" and status.stamp is not None and status.stamp == first.stamp:
                        status = first  # The task has compared these very files with their checksums.
                    errors = errors + 1 if status.state == "unreachable" else 0
                    if status.detail != before.detail:
                        self.log.info("%s", status.detail)
        except TimeoutError:
            yield TriggerEvent(asdict(status) | {"timed_out": True})
        else:
            yield TriggerEvent(asdict(status) | {"timed_out": False})
