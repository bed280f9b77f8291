"""CeleryExecutor, with a scheduler that wakes when there is work, and with lost tasks found in seconds."""

import time
from contextlib import suppress
from functools import cached_property
from typing import Any

import redis

from stackops.airflow_compat.executor import OpenCeleryExecutor
from stackops.alerts import health
from stackops.celery import broker, roster
from stackops.celery.lost import LostTasks
from stackops.celery.pacing import Pacer

ROLL_CALL = 30


class StackCeleryExecutor(OpenCeleryExecutor):
    _next_roll_call = 0.0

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
            self._report_dead_workers()
        except redis.RedisError as error:
            # Stock Airflow fails the tasks that it cannot send, and then exits.
            self.log.warning("Tasks are held until Redis answers again: %s", error)
            time.sleep(2)

    def wait_for_work(self) -> None:
        with suppress(redis.RedisError):  # `heartbeat` says so, and waits.
            self._pacer.wait(in_flight=len(self.running), has_news=self.has_news)

    def get_task_log(self, ti: Any, try_number: int) -> tuple[list[str], list[str]]:
        """Once it has this answer, the API server does not ask the worker, which has no log server."""
        return ["The task is running, and its log is read from the logs volume."], []

    def _report_dead_workers(self) -> None:
        """To the keeper, which has no login for Redis."""
        if time.monotonic() >= self._next_roll_call:
            self._next_roll_call = time.monotonic() + ROLL_CALL
            try:
                health.note_dead_workers(roster.call_the_roll(self._redis))
            except OSError as error:
                self.log.warning("The keeper cannot be told of dead workers: %s", error)
