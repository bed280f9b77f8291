"""When the scheduler makes its next round.

A round costs tens of milliseconds even with nothing to do, so a fixed sleep must choose between slow tasks
and a busy idle stack. Between rounds we watch one cheap summary of the running work instead.
"""

import time
from collections.abc import Callable

from stackops.airflow_compat.executor import watching_work

LONGEST_WAIT = 3.0  # For what only the clock brings: schedules, retries, time-outs.
FIRST_LOOK, SLOWEST_LOOK = 0.02, 0.3


class Pacer:
    def __init__(self) -> None:
        self.seen: object = None  # The summary from before the last round.
        self.round_began = time.monotonic()

    def wait(self, in_flight: int, has_news: Callable[[], bool]) -> None:
        began = time.monotonic()
        # With many tasks in flight the workers need the processor more, and one round can serve several.
        time.sleep(min((began - self.round_began) * min(in_flight // 8, 4), 1.0))
        with watching_work() as summarise:
            pause = FIRST_LOOK if in_flight else SLOWEST_LOOK / 3
            while True:
                asked = time.monotonic()
                summary = summarise()
                if summary != self.seen or has_news() or asked - began > LONGEST_WAIT:
                    break
                time.sleep(max(pause, 10 * (time.monotonic() - asked)))
                pause = min(pause * 1.15, SLOWEST_LOOK) if in_flight else SLOWEST_LOOK
        self.seen, self.round_began = summary, time.monotonic()
