"""A snapshot covers all earlier days, and a backfill loads several of those at once, in any order."""

from datetime import timedelta

from airflow.sdk import get_current_context, task

import stackkit
from stackkit.periods import cadence_of
from stackkit.twins.marks import is_twin

LOOK_BACK = timedelta(days=60)


@task.sensor(mode="reschedule", poke_interval=5, timeout=24 * 3600)
def earlier_days_settled() -> bool:
    """Waits while `sales` works on an earlier day. A day that failed or never ran holds nothing up."""
    context = get_current_context()
    if is_twin(context["dag"]):  # A twin reads the scratch warehouse, which production does not load.
        return True
    start = stackkit.run_period().start
    earlier = cadence_of(context["dag"].timetable).periods_between(start - LOOK_BACK, start)
    dates = [period.start for period in earlier]
    busy = context["ti"].get_dr_count("sales", logical_dates=dates, states=["queued", "running"])
    if busy:
        print(f"Waiting for {busy} earlier days of sales.")
    return not busy
