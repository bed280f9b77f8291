"""A slot has a process only while there is work for it. One that has run tasks holds about 40 MB."""

import time
from contextlib import suppress
from typing import Any

from celery.worker import state
from celery.worker.autoscale import Autoscaler
from celery.worker.consumer import Consumer

SPARE_FOR = 5  # Seconds.
ENDS_WITHIN = 2


class Slots(Autoscaler):
    """Celery's own would also end a process to which a task is on its way."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options, keepalive=1)  # How often Celery calls `maybe_scale`, besides for each task.
        self.needed_at = time.monotonic()

    def maybe_scale(self, req: object = None) -> None:
        if req or self.qty >= self.processes or len(state.active_requests) < self.qty:
            self.needed_at = time.monotonic()
        super().maybe_scale(req)

    def scale_down(self, n: int) -> None:
        if time.monotonic() - self.needed_at < SPARE_FOR or state.should_stop is not None:
            return
        with suppress(ValueError):  # Fewer were idle.
            self.pool.shrink(n)
        deadline = time.monotonic() + ENDS_WITHIN
        # This holds up Celery's loop, which must not hand a task to a process that is ending.
        while len(self.pool.info["processes"]) > self.processes and time.monotonic() < deadline:
            time.sleep(0.01)
            self.pool.maintain_pool()


class SlotsConsumer(Consumer):
    """Takes work for each free slot at once, also after Redis was away."""

    @property
    def max_prefetch_count(self) -> int:
        return int((self.controller.max_concurrency or self.pool.num_processes) * self.prefetch_multiplier)

    def register_with_event_loop(self, hub: Any) -> None:
        """When a slot frees up, Celery asks Redis for more only at its loop's next turn, up to two seconds later."""

        def turn() -> None:
            hub.call_later(0.1 if state.reserved_requests else 0.5, turn)

        super().register_with_event_loop(hub)
        turn()

    def on_close(self) -> None:
        """Celery forgets the running tasks with the connection, and would put new ones behind them."""
        super().on_close()
        state.reserved_requests.update(state.active_requests)
        busy, pool = {request.worker_pid for request in state.active_requests}, self.pool._pool
        pool._busy_workers.update(process.inqW_fd for process in pool._pool if process.pid in busy)
