"""Watches a plan until it is at rest. The keeper carries it out, so watching changes nothing."""

import time
from collections.abc import Callable
from datetime import timedelta

from stackctl.api import Api, ApiAway, ApiError
from stackctl.backfill.progress import Progress
from stackctl.backfill.report import Plan
from stackctl.errors import Problem

QUIET_SECONDS = 30  # After this long without a change, it says what it waits for.
OUTAGE_SECONDS = 600  # Outlasts the restart of any service.


def wait_for_rest(api: Api, plan: Plan, progress: Progress, stopped_services: Callable[[], list[str]]) -> Plan:
    changed_at = checked_at = working_at = time.monotonic()
    pause = 0.3
    while True:
        if progress.show(plan):
            changed_at = working_at = time.monotonic()
        if plan["status"] != "running":
            return plan
        time.sleep(pause)
        began, outage = time.monotonic(), ""
        try:
            plan = api.get(f"/plans/{plan['id']}", prefix="/stackkit")
        except (ApiAway, ApiError) as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            outage = str(error)
        now = time.monotonic()
        pause = min(max(1, 10 * (now - began)), 5)
        if not outage and now - max(changed_at, checked_at) >= QUIET_SECONDS:
            checked_at = now
            if stopped := stopped_services():
                outage = f"Nothing can run without {', '.join(stopped)}: see `scripts/stack status`."
            else:
                working_at = now
                progress.say_what_is_awaited(plan)
        if outage:
            if now - working_at >= OUTAGE_SECONDS:
                raise Problem(
                    f"Gave up after {timedelta(seconds=OUTAGE_SECONDS)}. {outage}\n"
                    "The backfill goes on once the stack is back, and the same command attaches again."
                )
            progress.say(f"Trying again: {outage}", once=True)
