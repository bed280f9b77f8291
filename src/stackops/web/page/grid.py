"""The page's rows and cells: which DAGs it shows, and which of a day's states its cell shows."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, date, datetime
from itertools import islice
from typing import Any

from stackkit.periods import DAY, Period, UnsupportedSchedule
from stackops.pipelines.outline import BrokenLink
from stackops.pipelines.plans import Refused
from stackops.pipelines.states import PeriodState
from stackops.pipelines.view import View

MOST_DAYS = 120
MOST_PERIODS = 3_000  # In one row: that many days of an hourly DAG.
WORST_FIRST = (
    *("failed", "held", "waiting", "running", "queued", "stale", "outdated", "unknown"),
    *("missing", "incomplete", "marked", "done", "skipped"),
)


def days(first: date, last: date) -> list[date]:
    if first > last:
        raise Refused(f"The first day, {first}, is after the last, {last}.")
    if first.year < 1971 or last > datetime.now(UTC).date() + 366 * DAY:
        raise Refused("Choose days between 1971 and a year from now.")
    if (last - first).days >= MOST_DAYS:
        raise Refused(f"The page handles at most {MOST_DAYS} days. Take fewer at a time.")
    return [first + number * DAY for number in range((last - first).days + 1)]


def pipelines(view: View, visible: Collection[str], *, unlinked: bool) -> list[list[str]]:
    """The DAGs to show, in groups that are linked to each other, upstream DAGs first."""
    outlines = {name: entry.outline for name, entry in view.catalog.entries.items() if not entry.outline.twin}
    awaited = {link.upstream for outline in outlines.values() for link in outline.links.values()}
    shown = [
        name
        for name in dict.fromkeys([*view.graph.order, *sorted(outlines)])
        if name in outlines and name in visible
        if unlinked or name in awaited or outlines[name].all_links or outlines[name].watches
    ]
    group_of = {name: frozenset([name]) for name in shown}
    for name in shown:
        for upstream in upstreams(view, name, group_of):
            joined = group_of[name] | group_of[upstream]
            group_of |= dict.fromkeys(joined, joined)
    groups = sorted(set(group_of.values()), key=lambda group: (-len(group), min(group)))
    return [[name for name in shown if name in group] for group in groups]


def upstreams(view: View, dag_id: str, among: Collection[str]) -> list[str]:
    links = view.entry(dag_id).outline.links.values()
    return sorted({link.upstream for link in links if link.upstream in among and link.upstream != dag_id})


def periods_of(view: View, dag_id: str, first: date, last: date) -> list[Period]:
    try:
        periods = list(islice(view.cadence(dag_id).periods_of_days(first, last), MOST_PERIODS + 1))
    except (BrokenLink, UnsupportedSchedule) as error:
        raise Refused(str(error)) from None
    if len(periods) > MOST_PERIODS:
        raise Refused(f"More than {MOST_PERIODS:,} runs. Take fewer days at a time.")
    return periods


def with_a_cell(view: View, dag_id: str, states: dict[Period, PeriodState]) -> dict[Period, PeriodState]:
    """Those that have a run or should have one, the worst first."""
    scheduled, cadence, now = view.entry(dag_id).outline.scheduled, view.cadence(dag_id), datetime.now(UTC)
    found = [
        (period, state)
        for period, state in states.items()
        if state.state != "missing" or (scheduled and cadence.due(period) <= now)
    ]
    return dict(sorted(found, key=lambda each: WORST_FIRST.index(each[1].state)))


def rows(view: View, visible: Collection[str], shown: list[date], *, unlinked: bool) -> list[dict[str, Any]]:
    groups = pipelines(view, visible, unlinked=unlinked)
    periods, refusals = {}, {}
    for name in (name for group in groups for name in group):
        try:
            periods[name] = periods_of(view, name, shown[0], shown[-1])
        except Refused as refusal:
            refusals[name] = str(refusal)
    states, problems, pending = view.states(periods), view.problems(), view.pending()
    outdated = view.count_outdated(periods)
    return [
        {
            "dag_id": name,
            "group": number,
            "upstreams": upstreams(view, name, group),
            "paused": view.entry(name).paused,
            "problems": problems.get(name) or ([refusals[name]] if name in refusals else []),
            "to_rerun": pending.get(name, 0),
            "outdated": outdated.get(name, 0),
            "has_facts": any(state.has_figures for state in states.get(name, {}).values()),
            **_cells(with_a_cell(view, name, states[name]) if periods.get(name) else {}, shown),
        }
        for number, group in enumerate(groups)
        for name in group
    ]


def _cells(worst_first: dict[Period, PeriodState], shown: list[date]) -> dict[str, Any]:
    worst: dict[date, str] = {}
    left_out: dict[str, int] = defaultdict(int)
    for period, state in worst_first.items():
        worst.setdefault(period.day, state.state)
        if state.left_out:
            left_out[str(period.day)] = max(left_out[str(period.day)], state.left_out)
    return {"cells": [worst.get(day) for day in shown], "left_out": left_out}
