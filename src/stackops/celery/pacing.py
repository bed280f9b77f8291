"""When the scheduler makes its next round.

A round costs tens of milliseconds even with nothing to do, so a fixed sleep must choose between slow tasks
and a busy idle stack. Between rounds we watch one cheap summary of the running work instead.
"""

import time
from collections.abc import Callable

from airflow import settings

LONGEST_WAIT = 3.0  # For what only the clock brings: schedules, retries, time-outs.
FIRST_LOOK, SLOWEST_LOOK = 0.02, 0.3

SUMMARY = """
    SELECT t.state, count(*) FROM dag_run r JOIN task_instance t USING (dag_id, run_id)
    WHERE r.state = 'running' AND t.state NOT IN ('queued', 'running') GROUP BY 1
    UNION ALL
    SELECT 'run ' || state, count(*) FROM dag_run WHERE state IN ('queued', 'running') GROUP BY 1
    ORDER BY 1
"""


class Pacer:
    def __init__(self) -> None:
        self.seen: object = None  # The summary from before the last round.
        self.round_began = time.monotonic()

    def wait(self, in_flight: int, has_news: Callable[[], bool]) -> None:
        began = time.monotonic()
        # With many tasks in flight the workers need the processor more, and one round can serve several.
        time.sleep(min((began - self.round_began) * min(in_flight // 8, 4), 1.0))
        assert settings.engine
        with settings.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as database:
            pause = FIRST_LOOK if in_flight else SLOWEST_LOOK / 3
            while True:
                asked = time.monotonic()
                summary = database.exec_driver_sql(SUMMARY).all()
                if summary != self.seen or has_news() or asked - began > LONGEST_WAIT:
                    break
                time.sleep(max(pause, 10 * (time.monotonic() - asked)))
                pause = min(pause * 1.15, SLOWEST_LOOK) if in_flight else SLOWEST_LOOK
        self.seen, self.round_began = summary, time.monotonic()
