"""When the scheduler makes its next round.

A round costs tens of milliseconds even with nothing to do, so a fixed sleep must choose between slow tasks
and a busy idle stack. Between rounds we watch one cheap summary of the running work instead.
"""

import time
from collections.abc import Callable

from stackops.airflow_compat.executor import watching_work

LONGEST_WAIT = 3.0  # For what only the clock brings: schedules, retries, time-outs.
FIRST_LOOK, SLOWEST_LOOK = 0.01, 0.3
DOZES_AFTER, DOZING = 10, 3  # With no run under way for so long, waits and pauses are so many times as long.


class Pacer:
    def __init__(self) -> None:
        self.seen: object = None  # The summary from before the last round.
        self.round_began = self.had_work_at = time.monotonic()

    def wait(self, in_flight: int, has_news: Callable[[], bool]) -> None:
        began = time.monotonic()
        slowness = DOZING if began - self.had_work_at > DOZES_AFTER else 1
        # With many tasks in flight the workers need the processor more, and one round can serve several.
        time.sleep(min((began - self.round_began) * min(in_flight // 6, 4), 1.0))
        with watching_work() as summarise:
            pause = FIRST_LOOK if in_flight else SLOWEST_LOOK / 3
            while True:
                asked = time.monotonic()
                summary = summarise()
                if summary != self.seen or has_news() or asked - began > LONGEST_WAIT * slowness:
                    break
                time.sleep(max(pause, 5 * (time.monotonic() - asked)))
                pause = min(pause * 1.1, SLOWEST_LOOK) if in_flight else SLOWEST_LOOK * slowness
        self.seen, self.round_began = summary, time.monotonic()
        if summary:
            self.had_work_at = self.round_began
