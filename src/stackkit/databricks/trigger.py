"""Waits for Databricks in the triggerer, so that no worker slot is held."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from stackkit.airflow_compat import task_process
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.runs import Watch, has_ended

# Waiting is free here, so an outage may last longer than on a worker.
PATIENCE_SECONDS = 3600


class RunTrigger(BaseTrigger):
    """Fires when there is something to do. The operator looks again and decides what."""

    def __init__(self, conn_id: str, watch: dict[str, Any], interval: float) -> None:
        super().__init__()
        self.conn_id = conn_id
        self.watch = Watch(**watch)
        self.interval = interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"conn_id": self.conn_id, "watch": asdict(self.watch), "interval": self.interval}
        return f"{__name__}.RunTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        self.log.info("The triggerer now watches Databricks run %s.", self.watch.run_id)
        deadline = self.watch.deadline
        limit = asyncio.timeout(None if deadline is None else deadline - time.time())
        try:
            async with limit, WorkspaceHook(self.conn_id, PATIENCE_SECONDS) as hook:
                # The operator has just looked, and firing at once can race with the scheduler.
                await asyncio.sleep(self.interval)
                while self.watch.is_waiting(await hook.a_get_run(self.watch.run_id)):
                    await asyncio.sleep(self.interval)
        except TimeoutError:
            if not limit.expired():
                raise
        yield TriggerEvent({"run_id": self.watch.run_id})

    async def on_kill(self) -> None:
        """Airflow calls this when a user fails or clears the task, but not when a triggerer stops."""
        if await self._task_goes_on():
            return
        async with WorkspaceHook(self.conn_id) as hook:
            subject = self.watch.subject(await hook.a_get_run(self.watch.run_id))
            if not has_ended(subject):
                await asyncio.to_thread(hook.cancel_run, subject["run_id"])
                self.log.info("Cancelled Databricks run %s.", subject["run_id"])

    async def _task_goes_on(self) -> bool:
        """True when another triggerer took this trigger over, or the task's next try has begun."""
        if (ti := self.task_instance) is None:
            return False
        states = await sync_to_async(task_process.task_states)(ti.dag_id, ti.run_id, [ti.task_id], ti.map_index)
        return states[ti.task_id] in ("deferred", "scheduled", "queued", "running")
