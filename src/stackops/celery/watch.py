"""A thread in each worker's main process."""

import contextlib
import logging
import os
import signal
import socket
import time
from pathlib import Path
from typing import Any

import redis
from celery.worker import state

from stackops import liveness
from stackops.celery import broker, roster

log = logging.getLogger(__name__)

STUCK_AFTER = 40


class Watch:
    """Tells the executor which tasks this worker holds and that it lives, and restarts a worker that takes no work."""

    def __init__(self, consumer: Any) -> None:
        self.server = broker.connect(consumer.app)
        self.queues = list(consumer.app.amqp.queues.consume_from)
        self.slots = consumer.controller.concurrency
        self.taken = 0
        self.fine_at = time.monotonic()
        self.restarting = False
        worker = roster.Worker(socket.gethostname(), sorted(self.queues), remote="GATEWAY_HOST" in os.environ)
        self.entry = roster.OwnEntry(self.server, worker)

    def keep(self) -> None:
        while True:
            liveness.beat("worker", within=120)
            try:
                self.entry.renew()
                self._pulse()
            except redis.RedisError as error:
                log.warning("Redis does not answer: %s", error)
                self.fine_at = time.monotonic()
            time.sleep(broker.PULSE_SECONDS)

    def sign_off(self, **_: Any) -> None:
        """It was told to stop, so nobody need hear that it is gone."""
        if not self.restarting:
            with contextlib.suppress(redis.RedisError):  # Each pulse until its end tries again.
                self.entry.leave()

    def _pulse(self) -> None:
        held = list(state.requests)
        with self.server.pipeline(transaction=False) as batch:
            for celery_id in held:
                batch.set(broker.held_key(celery_id), "", ex=broker.PULSE_LASTS)
            for queue in self.queues:
                batch.llen(queue)
            work_waits = any(batch.execute()[len(held) :])
        taken, stopping = state.all_total_count[0], state.should_stop is not None
        if stopping or not work_waits or len(held) >= self.slots or taken != self.taken:
            self.taken, self.fine_at = taken, time.monotonic()
            Path("/tmp/alive").touch()
        elif time.monotonic() - self.fine_at > STUCK_AFTER:
            log.error("This worker has free slots but takes no work. It stops, and Docker starts it again.")
            self.restarting = True
            os.kill(os.getpid(), signal.SIGTERM if held else signal.SIGKILL)
            self.fine_at = time.monotonic()
