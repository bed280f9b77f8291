"""Stands in for the triggerer. The triggers wait side by side, whenever no task is running."""

import asyncio
from contextlib import aclosing, suppress
from typing import Any

from airflow.sdk.module_loading import import_string
from airflow.sdk.serde import deserialize

from stackops.airflow_compat.local_runs import Instance
from stackops.airflow_compat.local_tasks import Deferral, as_airflows

KILL_SECONDS = 10


class Triggers:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._waiting: dict[asyncio.Task[Any], Instance] = {}

    @property
    def waiting(self) -> list[Instance]:
        return list(self._waiting.values())

    def start(self, instance: Instance, deferral: Deferral, seconds: float | None) -> None:
        self._waiting[self._loop.create_task(_first_event(instance, deferral, seconds))] = instance

    def wait(self, seconds: float) -> list[tuple[Instance, Any]]:
        """Those that have ended, each with its event, its exception, or None if its time ran out."""
        if not self._waiting:
            self._loop.run_until_complete(asyncio.sleep(seconds))
            return []
        first = asyncio.wait(self._waiting, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        ended, _ = self._loop.run_until_complete(first)
        return [(self._waiting.pop(task), task.exception() or task.result()) for task in ended]

    def close(self) -> None:
        """A trigger that still waits cancels what it waits for, such as a run on Databricks."""
        for task in (left := asyncio.all_tasks(self._loop)):
            task.cancel()
        if left:
            self._loop.run_until_complete(asyncio.wait(left, timeout=KILL_SECONDS))
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()


async def _first_event(instance: Instance, deferral: Deferral, seconds: float | None) -> Any:
    arguments: Any = deserialize(deferral.arguments)
    trigger = import_string(deferral.classpath)(**arguments)
    trigger.task_instance = as_airflows(instance)
    limit = asyncio.timeout(seconds)
    try:
        async with limit, aclosing(trigger.run()) as events:
            async for event in events:
                return event
        raise RuntimeError("The trigger ended without an event.")
    except TimeoutError:
        if not limit.expired():
            raise
        return None
    except (asyncio.CancelledError, KeyboardInterrupt):
        await trigger.on_kill()
        raise
    finally:
        with suppress(Exception):
            await trigger.cleanup()
