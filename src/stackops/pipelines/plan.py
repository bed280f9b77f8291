"""The periods that a range of days covers, in a DAG and those linked to it, and how each stands."""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from graphlib import TopologicalSorter
from itertools import islice
from typing import Any

from sqlalchemy import text

from stackkit.links.link import Link, Verdict
from stackkit.periods import DAY, Period
from stackops.pipelines import reads
from stackops.pipelines.looking import View
from stackops.pipelines.shapes import BrokenLink

MOST_PERIODS = 20_000
Plan = dict[str, set[Period]]

ACTIVE_BACKFILL = text("""
    SELECT id, created_at, from_date, to_date, reprocess_behavior, is_paused FROM backfill b
    WHERE dag_id = :dag_id AND completed_at IS NULL
      AND EXISTS (SELECT FROM dag_run WHERE backfill_id = b.id AND state IN ('queued', 'running'))
""")


class Refused(Exception):
    pass


def days(view: View, dag_id: str, first: date | None, last: date | None) -> set[Period]:
    """The DAG's periods on those days that are due. With no days given, those of the last complete day."""
    cadence, now = view.cadence(dag_id), datetime.now(UTC)
    if first is None or last is None:
        if cadence.once_a_day:
            return {cadence.period_of_run(None, now)}
        first = last = now.astimezone(cadence.zone).date() - DAY
    if first > last:
        raise Refused(f"The first day, {first}, is after the last, {last}.")
    if first.year < 1971:
        raise Refused(f"{first} is too long ago: days count from 1971.")
    if last > now.astimezone(cadence.zone).date():
        raise Refused(f"{last} is in the future.")
    periods = list(islice(cadence.periods_of_days(first, last), MOST_PERIODS + 1))
    if len(periods) > MOST_PERIODS:
        raise Refused(f"That is more than {MOST_PERIODS:,} runs of {dag_id}. Take fewer days at a time.")
    if not periods:
        raise Refused(f"The schedule of {dag_id} has no run from {first} to {last}.")
    if cadence.once_a_day and (due := cadence.due(periods[-1])) > now:
        raise Refused(f"{periods[-1].day} is not over: its run of {dag_id} is due at {due:%Y-%m-%d %H:%M} UTC.")
    return {period for period in periods if cadence.due(period) <= now}


def in_order(view: View) -> dict[str, list[Link]]:
    """Every DAG with its usable links, upstream DAGs first. Links on a cycle are left out."""
    entries = view.catalog.entries
    links = {
        dag_id: [
            link
            for link in entry.shape.links.values()
            if link.upstream in entries
            and entries[link.upstream].shape.cadence
            and not view.catalog.closes_cycle(dag_id, link)
        ]
        for dag_id, entry in sorted(entries.items())
        if entry.shape.cadence
    }
    graph = {dag_id: [link.upstream for link in each] for dag_id, each in links.items()}
    return {dag_id: links[dag_id] for dag_id in TopologicalSorter(graph).static_order()}


def widen(view: View, start: Plan, *, upstream: bool, downstream: bool) -> Plan:
    """Add the periods that wait for those in `start`, then the periods that all of them wait for."""
    if not (upstream or downstream):
        return start
    plan: Plan = defaultdict(set, {dag_id: set(periods) for dag_id, periods in start.items()})
    order = in_order(view)
    for dag_id, links in order.items() if downstream else ():
        for link in links:
            if plan[link.upstream] and view.entry(dag_id).shape.scheduled:
                plan[dag_id] |= waiting_for(view, dag_id, link, plan[link.upstream])
    for dag_id, links in reversed(order.items()) if upstream else ():
        for link in links:
            for period in plan[dag_id]:
                plan[link.upstream] |= _due(view, link.upstream, view.upstream_periods(dag_id, period, link))
    return {dag_id: plan[dag_id] for dag_id in order if plan[dag_id]}


def _due(view: View, dag_id: str, periods: Any) -> set[Period]:
    return {period for period in periods if view.cadence(dag_id).due(period) <= datetime.now(UTC)}


def waiting_for(view: View, dag_id: str, link: Link, awaited: set[Period]) -> set[Period]:
    cadence, offset = view.cadence(dag_id), timedelta(seconds=link.offset_seconds)
    first = cadence.period_at(min(awaited).start - offset - 2 * DAY).start
    last = cadence.period_at(cadence.period_at(max(awaited).end - offset + 2 * DAY).end).end
    nearby = _due(view, dag_id, cadence.periods_between(first, last))
    return {period for period in nearby if awaited.intersection(view.upstream_periods(dag_id, period, link))}


def describe(view: View, dag_id: str, periods: set[Period]) -> dict[str, Any]:
    entry, cadence = view.entry(dag_id), view.cadence(dag_id)
    view.history.load(dag_id, cadence, periods)
    by_period: dict[Period, list[reads.Read]] = defaultdict(list)
    for read in reads.of_periods(view, dag_id, periods) if entry.shape.links else ():
        by_period[read.period].append(read)
    view.prefetch((dag_id, period, read.link) for period, each in by_period.items() for read in each)
    backfill = view.session.execute(ACTIVE_BACKFILL, {"dag_id": dag_id}).mappings().first()
    return {
        "dag_id": dag_id,
        "paused": entry.paused,
        "import_error": entry.import_error,
        "scheduled": entry.shape.scheduled,
        "max_active_runs": entry.max_active_runs,
        "backfill": dict(backfill) if backfill else None,
        "periods": [_describe_period(view, dag_id, period, by_period[period]) for period in sorted(periods)],
    }


def _describe_period(view: View, dag_id: str, period: Period, seen: list[reads.Read]) -> dict[str, Any]:
    run = view.run(dag_id, period)
    state = run.outcome(view.entry(dag_id).shape.leaves) if run else "missing"
    if run and state == "running" and _only_waits(run.states(run.tasks)):
        state = "waiting"
    scheduled = view.history.scheduled_runs.get((dag_id, period.start))
    awaited = [read.message for read in seen if read.verdict == Verdict.WAITING and state == "waiting"]
    return {
        "start": period.start.isoformat(),
        "end": period.end.isoformat(),
        "day": period.day.isoformat(),
        "label": view.cadence(dag_id).label(period),
        "state": state,
        "stale": bool(run and run.finished and any(reads.is_stale(view, read) for read in seen)),
        "run_id": run.run_id if run and run.live else None,
        # Airflow's backfill sees only this run. Where there is none, it makes one.
        "scheduled_state": scheduled.state if scheduled else None,
        "reason": awaited[0] if awaited else "",
    }


def _only_waits(states: set[str]) -> bool:
    return bool(states & {"deferred", "up_for_reschedule"}) and not states & {
        "scheduled",
        "queued",
        "running",
    }


def make(view: View, dag_id: str, first: date | None, last: date | None, *, upstream: bool, downstream: bool) -> Plan:
    try:
        return widen(view, {dag_id: days(view, dag_id, first, last)}, upstream=upstream, downstream=downstream)
    except BrokenLink as error:
        raise Refused(str(error)) from None
