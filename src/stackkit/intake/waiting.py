"""One look for a file, and the trigger that repeats it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass
from typing import Any, Literal

from airflow.triggers.base import BaseTrigger, TriggerEvent

from stackkit.intake import settings
from stackkit.intake.delivery import Rest, checksum_problem, find
from stackkit.intake.drop import Denied, Drop, Unreachable

State = Literal["ready", "missing", "growing", "mismatch", "unreachable", "denied"]


@dataclass(frozen=True)
class Sight:
    state: State
    detail: str  # The file's path when it is ready, otherwise a sentence.


class Lookout:
    def __init__(self, conn_id: str, path: str) -> None:
        self.conn_id, self.path = conn_id, path
        self._rest = Rest()
        self._mismatches: dict[str, str | None] = {}  # By version, so that a file is hashed once.

    async def look(self, linger: float = 0) -> Sight:
        """`linger` is how many seconds are worth spending on a file that has nearly settled."""
        try:
            async with Drop(self.conn_id) as drop:
                return await self._look(drop, linger)
        except Unreachable as error:
            return Sight("unreachable", str(error))
        except Denied as error:
            return Sight("denied", str(error))

    async def _look(self, drop: Drop, linger: float) -> Sight:
        delivery = await find(drop, self.path)
        if not delivery:
            return Sight("missing", f"There is no file {self.path} on the server of connection {self.conn_id!r}.")
        if remaining := self._rest.remaining(delivery):
            if remaining > linger:
                return Sight("growing", f"{delivery.path} is still being written.")
            await asyncio.sleep(remaining + 0.01)
            return await self._look(drop, linger=0)
        if delivery.version not in self._mismatches:
            self._mismatches[delivery.version] = await checksum_problem(drop, delivery, {})
        problem = self._mismatches[delivery.version]
        return Sight("mismatch", problem) if problem else Sight("ready", delivery.path)


class FileTrigger(BaseTrigger):
    """Looks until it sees a state that is not in `wait_while`, or until the deadline (Unix time)."""

    def __init__(
        self,
        sftp_conn_id: str,
        path: str,
        wait_while: list[str],
        deadline: float,
        interval: float,
        seen: dict,
    ) -> None:
        super().__init__()
        self.sftp_conn_id = sftp_conn_id
        self.path = path
        self.wait_while = wait_while
        self.deadline = deadline
        self.interval = interval
        self.seen = seen

    def serialize(self) -> tuple[str, dict[str, Any]]:
        fields = ("sftp_conn_id", "path", "wait_while", "deadline", "interval", "seen")
        return f"{__name__}.FileTrigger", {name: getattr(self, name) for name in fields}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        lookout, sight, errors = Lookout(self.sftp_conn_id, self.path), Sight(**self.seen), 0
        try:
            async with asyncio.timeout(self.deadline - time.time()):
                while sight.state in self.wait_while or 0 < errors <= settings.number("INTAKE_RETRIES"):
                    # The task has just looked. An event straight after deferring can also fail the task.
                    await asyncio.sleep(self.interval)
                    before, sight = sight, await lookout.look()
                    errors = errors + 1 if sight.state == "unreachable" else 0
                    if sight != before:
                        self.log.info("%s", sight.detail)
        except TimeoutError:
            yield TriggerEvent(asdict(sight) | {"timed_out": True})
        else:
            yield TriggerEvent(asdict(sight) | {"timed_out": False})
