"""The page's rows and cells: which DAGs it shows, and one state for each of their days."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import islice
from typing import Any

from sqlalchemy import text

from stackkit.periods import DAY, Period
from stackops.pipelines import plan
from stackops.pipelines.looking import View
from stackops.pipelines.shapes import BrokenLink
from stackops.web.page.causes import only_senses

MOST_DAYS = 120
MOST_PERIODS = 3_000  # In one row: that many days of an hourly DAG.
WORST_FIRST = ("failed", "waiting", "running", "stale", "missing", "done", "skipped")

CLEARED = text("""
    SELECT run_id FROM dag_run WHERE dag_id = :dag_id AND clear_number > 0 AND run_id = ANY(:run_ids)
""")


def days(first: date, last: date) -> list[date]:
    if first > last:
        raise plan.Refused(f"The first day, {first}, is after the last, {last}.")
    if first.year < 1971 or last > datetime.now(UTC).date() + 366 * DAY:
        raise plan.Refused("Choose days between 1971 and a year from now.")
    if (last - first).days >= MOST_DAYS:
        raise plan.Refused(f"The page handles at most {MOST_DAYS} days. Take fewer at a time.")
    return [first + number * DAY for number in range((last - first).days + 1)]


def pipelines(view: View, readable: Collection[str], *, unlinked: bool) -> list[list[str]]:
    """The DAGs to show, in groups that are linked to each other, upstream DAGs first."""
    shapes = {name: entry.shape for name, entry in view.catalog.entries.items() if not entry.shape.twin}
    awaited = {link.upstream for shape in shapes.values() for link in shape.links.values()}
    shown = [
        name
        for name in dict.fromkeys([*plan.in_order(view), *sorted(shapes)])
        if name in shapes and name in readable
        if unlinked or name in awaited or shapes[name].links or shapes[name].watches
    ]
    group_of = {name: frozenset([name]) for name in shown}
    for name in shown:
        for upstream in upstreams(view, name, shown):
            joined = group_of[name] | group_of[upstream]
            group_of |= dict.fromkeys(joined, joined)
    groups = sorted(set(group_of.values()), key=lambda group: (-len(group), min(group)))
    return [[name for name in shown if name in group] for group in groups]


def upstreams(view: View, dag_id: str, among: Collection[str]) -> list[str]:
    links = view.entry(dag_id).shape.links.values()
    return sorted({link.upstream for link in links if link.upstream in among and link.upstream != dag_id})


def row(view: View, dag_id: str, shown: list[date]) -> dict[str, Any]:
    """A day's cell has the worst state of its runs, and none if no run is due on it."""
    by_day, problem = defaultdict(set), ""
    try:
        for period, state in states(view, dag_id, shown[0], shown[-1]).items():
            by_day[period.day].add(state)
    except (BrokenLink, plan.Refused) as error:
        problem = str(error)
    cells = [min(by_day[day], key=WORST_FIRST.index, default=None) for day in shown]
    return {"dag_id": dag_id, "paused": view.entry(dag_id).paused, "cells": cells, "problem": problem}


def states(view: View, dag_id: str, first: date, last: date) -> dict[Period, str]:
    """The state of each period on those days that has a run or should have one."""
    shape, cadence, now = view.entry(dag_id).shape, view.cadence(dag_id), datetime.now(UTC)
    periods = list(islice(cadence.periods_of_days(first, last), MOST_PERIODS + 1))
    if len(periods) > MOST_PERIODS:
        raise plan.Refused(f"More than {MOST_PERIODS:,} runs. Take fewer days at a time.")
    described = plan.describe(view, dag_id, set(periods))["periods"] if periods else []
    overtaken = _overtaken(view, dag_id, periods)
    found = {}
    for period, facts in zip(periods, described, strict=True):
        run, state = view.run(dag_id, period), facts["state"]
        if run is None:
            if shape.scheduled and cadence.due(period) <= now:
                found[period] = "missing"
        elif state == "queued" or (state == "running" and only_senses(shape, run)):
            found[period] = "waiting"
        elif state != "failed" and (facts["stale"] or period in overtaken):
            found[period] = "stale"
        else:
            found[period] = "done" if state == "success" else state
    return found


def _overtaken(view: View, dag_id: str, periods: list[Period]) -> set[Period]:
    """The periods whose upstream was run again after a link that the keeper does not follow had passed."""
    found: set[Period] = set()
    runs = {period: run for period in periods if (run := view.run(dag_id, period)) and run.finished}
    for task, link in view.entry(dag_id).shape.links.items():
        if link.follow or not view.catalog.get(link.upstream):
            continue
        passed = {period: at for period, run in runs.items() if (at := run.tasks.get(task, {}).get("ended"))}
        view.prefetch((dag_id, period, link) for period in passed)
        later = defaultdict(list)
        with suppress(BrokenLink):
            parts = view.entry(link.upstream).shape.parts(link)
            for period, at in passed.items():
                for each in view.upstream_periods(dag_id, period, link):
                    if (run := view.run(link.upstream, each)) and run.finished:
                        ends = [run.tasks.get(part, {}).get("ended") or 0 for part in parts or run.tasks]
                        if max(ends, default=0) > at:
                            later[run.run_id].append(period)
        if later:  # A first run may end later too: a plain sensor's execution_delta is not known here.
            cleared = view.session.scalars(CLEARED, {"dag_id": link.upstream, "run_ids": list(later)})
            found.update(period for run_id in cleared for period in later[run_id])
    return found
