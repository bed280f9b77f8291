"""How many re-runs may start, and which run gives up its slot. Scheduled runs come first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from stackkit.periods import Period
from stackops.pipelines.graph import Place
from stackops.pipelines.states import PeriodState

MOST_AT_ONCE = 32  # In all DAGs together. Runs that only wait do not count.
SOON = timedelta(hours=1)


def room(max_active_runs: int, under_way: Sequence[PeriodState], next_run_at: datetime | None, now: datetime) -> int:
    """How many more periods of a DAG may be started now."""
    limit = max_active_runs
    if next_run_at and limit > 1 and next_run_at < now + SOON:
        limit -= 1
    elif next_run_at and limit == 1 and next_run_at <= now and not under_way:
        limit = 0
    # A run that waits for another period does not count: that may be the very one to start.
    return max(0, limit - sum(state.cause is None for state in under_way))


def causes(state_of: Callable[[str, Period], PeriodState], place: Place) -> Iterator[tuple[Place, PeriodState]]:
    """From this period, along what each waits for or failed on, to the root."""
    seen: set[Place] = set()
    step: Place | None = place
    while step and step not in seen:
        seen.add(step)
        state = state_of(*step)
        yield step, state
        step = state.cause


def slot_to_pass(
    dag_id: str, under_way: Mapping[Period, PeriodState], state_of: Callable[[str, Period], PeriodState]
) -> tuple[Period, Period] | None:
    """In a DAG with no free slot: a run that waits for its own DAG, and a queued one that could go on instead."""
    able = [period for period, state in under_way.items() if state.state == "queued" and state.cause is None]
    for period in sorted(under_way, reverse=True) if able else ():
        awaited = (place for place, _ in causes(state_of, (dag_id, period)) if place != (dag_id, period))
        if under_way[period].state == "waiting" and any(name == dag_id for name, _ in awaited):
            return period, min(able)
    return None
