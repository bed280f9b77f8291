"""Finds tasks that Redis or a dead worker took with it.

Airflow's time-outs cannot tell those from a task that waits for a slot, or for the API server.
"""

import time
from typing import Any

from stackops.airflow_compat.executor import OpenCeleryExecutor, SentTask, schedule_again
from stackops.celery import broker

INTERVAL = 15


class LostTasks:
    def __init__(self, executor: OpenCeleryExecutor, server: Any) -> None:
        self.executor, self.server = executor, server
        self.next_check = time.monotonic() + INTERVAL
        self.suspects: set[Any] = set()

    def check_when_due(self) -> None:
        if time.monotonic() < self.next_check:
            return
        if time.monotonic() > self.next_check + INTERVAL:
            self.suspects = set()  # Redis was away, and the workers need a moment to report back.
        self.check()
        self.next_check = time.monotonic() + INTERVAL

    def check(self) -> None:
        """Acts only on what two checks in a row have found, since each thing passes through such states."""
        tasks = self.executor.sent_tasks()
        waiting = broker.waiting_ids(self.server, {task.queue for task in tasks.values() if not task.has_started})
        found: set[Any] = {(key, task.celery_id) for key, task in tasks.items() if self._seems_lost(task, waiting)}
        # Their results were lost, and they would hold their slots for ever.
        found |= {(key, None) for key in self.executor.slot_holders() - tasks.keys()}
        for key, _ in found & self.suspects:
            self._recover(key, tasks.get(key))
        self.suspects = found - self.suspects

    def _recover(self, key: Any, task: SentTask | None) -> None:
        if task is None:
            self.executor.free_slot(key)
        elif task.has_started:
            self.executor.fail(key, f"The worker {task.hostname} died or was cut off.")
        else:
            self.executor.log.warning("The message for %s was lost. Sending it again.", task.name)
            self.executor.free_slot(key)
            schedule_again(task)

    def _seems_lost(self, task: SentTask, waiting: set[str]) -> bool:
        if task.celery_id in waiting or self.server.exists(broker.held_key(task.celery_id)):
            return False
        return not task.has_started or task.silent_seconds > INTERVAL
