"""CeleryExecutor, with a scheduler that wakes when there is work, and with lost tasks found in seconds."""

import time
from functools import cached_property
from typing import Any

import redis
from airflow.providers.celery.executors.celery_executor import CeleryExecutor
from airflow.utils.state import TaskInstanceState

from stackops.celery import broker
from stackops.celery.lost import LostTasks
from stackops.celery.pacing import Pacer


class StackCeleryExecutor(CeleryExecutor):
    @cached_property
    def _redis(self) -> redis.Redis:
        return broker.connect(self.celery_app)

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer()

    @cached_property
    def _lost(self) -> LostTasks:
        return LostTasks(self, self._redis)

    def heartbeat(self) -> None:
        try:
            self._redis.ping()
            super().heartbeat()
            self._lost.check_when_due()
            self._pacer.wait(in_flight=len(self.running), has_news=self._has_news)
        except redis.RedisError as error:
            # Stock Airflow fails the tasks that it cannot send, and then exits.
            self.log.warning("Tasks are held until Redis answers again: %s", error)
            time.sleep(2)

    def trigger_tasks(self, open_slots: int) -> None:
        before = set(self.event_buffer)
        super().trigger_tasks(open_slots)
        for key in set(self.event_buffer) - before:
            if self.event_buffer[key][0] == TaskInstanceState.FAILED:
                del self.event_buffer[key]  # Not sent. It stays queued, and LostTasks has it sent again.

    def forget(self, key: Any) -> None:
        self.running.discard(key)
        self.workloads.pop(key, None)

    def _has_news(self) -> bool:
        self.sync()
        return any(state != TaskInstanceState.QUEUED for state, _ in self.event_buffer.values())
