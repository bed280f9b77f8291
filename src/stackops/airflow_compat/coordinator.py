"""Runs a task as Airflow does, but frees its slot as soon as its process has ended.

Airflow's supervisor sleeps on the task's sockets. They close just before the process ends, and if it looks
in between, it sleeps on nothing for five seconds. A coordinator is an extension point, but the supervisor's
selector is not.
"""

import os
import selectors
import time
from contextlib import ExitStack, nullcontext, suppress
from typing import Any

from airflow.sdk.execution_time import coordinator
from airflow.sdk.execution_time.coordinator import BaseCoordinator
from airflow.sdk.execution_time.supervisor import ActivitySubprocess

# From Airflow 3.4, a supervisor that is told to stop lets its task finish.
outlasting_signals = getattr(coordinator, "_warm_shutdown_signals", nullcontext)


class PromptCoordinator(BaseCoordinator):
    def execute_task(self, **task: Any) -> BaseCoordinator.ExecutionResult:
        with outlasting_signals(), ExitStack() as cleanup:
            process = ActivitySubprocess.start(**task)
            process._last_heartbeat_attempt = time.monotonic()  # The request to start has counted as one.
            with suppress(OSError):  # Linux before 5.3 has no pidfd, and keeps the wait.
                ended = cleanup.enter_context(os.fdopen(os.pidfd_open(process.pid)))
                process.selector.register(ended, selectors.EVENT_READ, (lambda _: False, process.selector.unregister))
            return self.ExecutionResult(process.wait(), process.final_state)
