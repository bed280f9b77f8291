"""A slot has a process only while there is work for it. One that has run tasks holds about 40 MB."""

import time
from typing import Any

from celery.worker import state
from celery.worker.autoscale import Autoscaler

SPARE_FOR = 5  # Seconds.
ENDS_WITHIN = 2


class Slots(Autoscaler):  # type: ignore[misc]
    """Celery's own would also end a process to which a task is on its way."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options, keepalive=1)  # How often Celery calls `maybe_scale`, besides for each task.
        self.needed_at = time.monotonic()

    def maybe_scale(self, req: object = None) -> None:
        if req or self.qty >= self.processes or len(state.active_requests) < self.qty:
            self.needed_at = time.monotonic()
        super().maybe_scale(req)

    def scale_down(self, n: int) -> None:
        if time.monotonic() - self.needed_at < SPARE_FOR:
            return
        self.pool.shrink(n)
        deadline = time.monotonic() + ENDS_WITHIN
        # This holds up Celery's loop, which must not hand a task to a process that is ending.
        while len(self.pool.info["processes"]) > self.processes and time.monotonic() < deadline:
            time.sleep(0.01)
            self.pool.maintain_pool()
