"""CeleryExecutor, with a scheduler that wakes when there is work, and with lost tasks found in seconds."""

import time
from functools import cached_property

import redis

from stackops.airflow_compat.executor import OpenCeleryExecutor
from stackops.celery import broker
from stackops.celery.lost import LostTasks
from stackops.celery.pacing import Pacer


class StackCeleryExecutor(OpenCeleryExecutor):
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
            self._pacer.wait(in_flight=len(self.running), has_news=self.has_ended_work)
        except redis.RedisError as error:
            # Stock Airflow fails the tasks that it cannot send, and then exits.
            self.log.warning("Tasks are held until Redis answers again: %s", error)
            time.sleep(2)
