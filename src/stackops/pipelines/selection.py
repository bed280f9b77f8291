"""Which periods an order covers: in its DAG, in those linked to it, and in those that will follow."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from itertools import islice
from typing import Any

from stackkit.links.link import Kind, Link
from stackkit.periods import DAY, Period
from stackops.pipelines.outline import BrokenLink
from stackops.pipelines.states import PeriodState
from stackops.pipelines.view import View

MOST_PERIODS = 20_000
Periods = dict[str, set[Period]]


class Refused(Exception):
    pass


@dataclass(frozen=True)
class Order:
    """What a backfill, or a Re-run on the page, asks for."""

    dag_id: str
    first: date | None = None
    last: date | None = None
    upstream: bool = False
    downstream: bool = False
    rerun: bool = False
    stale: bool = False
    conf: dict[str, Any] | None = None
    sensors: bool = False  # Also the periods that have read these through a plain sensor.


@dataclass
class Selection:
    # "run": the order runs it. "keep": it is in the range, and need not run. "follows": the keeper sees to it.
    roles: dict[str, dict[Period, str]] = field(default_factory=dict)
    paused: list[str] = field(default_factory=list)  # Downstream, and so left out.


def days(view: View, dag_id: str, first: date | None, last: date | None) -> set[Period]:
    """The DAG's periods on those days that are due. With no days given, those of the last complete day."""
    cadence, now = view.cadence(dag_id), datetime.now(UTC)
    if (first is None) != (last is None):
        raise Refused("Give both the first day and the last.")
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
    _refuse_too_many(dag_id, periods)
    if not periods:
        raise Refused(f"The schedule of {dag_id} has no run from {first} to {last}.")
    if cadence.once_a_day and (due := cadence.due(periods[-1])) > now:
        raise Refused(f"{periods[-1].day} is not over: its run of {dag_id} is due at {due:%Y-%m-%d %H:%M} UTC.")
    return _due(view, dag_id, periods)


def in_range(view: View, order: Order, *, skip_paused: bool = False) -> tuple[Periods, list[str]]:
    """The order's own periods, those that read them and those that all these read; and the DAGs skipped."""
    try:
        if order.stale and order.first is None and order.last is None:
            view.cadence(order.dag_id)
            own = {period for _, period, state in view.not_right(order.dag_id) if _is_stale(state)}
        else:
            own = days(view, order.dag_id, order.first, order.last)
        periods: Periods = defaultdict(set, {order.dag_id: own})
        paused = _add_downstream(view, periods, skip_paused) if order.downstream else []
        if order.upstream:
            _add_upstream(view, periods)
    except (BrokenLink, ValueError) as error:
        raise Refused(str(error)) from None
    return {name: periods[name] for name in view.graph.order if periods[name] or name == order.dag_id}, paused


def select(view: View, order: Order) -> Selection:
    periods, paused = in_range(view, order, skip_paused=True)
    states = view.states(periods)
    roles: dict[str, dict[Period, str]] = defaultdict(dict)
    for dag_id in periods:
        roles[dag_id] = {each: "run" if _is_wanted(order, state) else "keep" for each, state in states[dag_id].items()}
    moving = [
        (dag_id, period)
        for dag_id in periods
        for period, state in states[dag_id].items()
        if roles[dag_id][period] == "run" or is_pending(state)
    ]
    _add_followers(view, roles, moving, order.sensors)
    ordered = {name: dict(sorted(roles[name].items())) for name in view.graph.order if name in roles}
    return Selection(ordered, paused)


def is_pending(state: PeriodState) -> bool:
    return state.will_rerun or state.state in ("queued", "waiting", "running")


def _is_stale(state: PeriodState) -> bool:
    return state.state in ("stale", "unknown") or state.outdated is not None


def _is_wanted(order: Order, state: PeriodState) -> bool:
    if order.stale:
        return _is_stale(state)
    return order.rerun or state.state in ("missing", "failed")


def _links(view: View, dag_id: str) -> list[Link]:
    """To other DAGs that have periods. Those that lead round a circle to earlier periods would never end."""
    graph = view.graph
    return [
        link
        for link in graph.outlines[dag_id].links.values()
        if link.upstream in graph.signatures and graph.order.index(link.upstream) < graph.order.index(dag_id)
    ]


def _add_downstream(view: View, periods: Periods, skip_paused: bool) -> list[str]:
    skipped: set[str] = set()
    for dag_id in view.graph.order:
        entry, links = view.entry(dag_id), _links(view, dag_id)
        reached = [link for link in links if periods[link.upstream] or link.upstream in skipped]
        if not reached or not entry.outline.scheduled or entry.outline.twin:
            continue
        if skip_paused and (entry.paused or any(link.upstream in skipped for link in links)):
            skipped.add(dag_id)
            continue
        for link in reached:
            # Of a window, only the reader whose own period it is. Later ones follow if they have run.
            for awaited in periods[link.upstream]:
                span = view.graph.span_of_readers(dag_id, replace(link, window=None), awaited)
                periods[dag_id] |= _due(view, dag_id, span.periods(view.cadence(dag_id)))
        _refuse_too_many(dag_id, periods[dag_id])
    return sorted(name for name in skipped if view.entry(name).paused)


def _add_upstream(view: View, periods: Periods) -> None:
    for dag_id in reversed(view.graph.order):
        for link in _links(view, dag_id) if periods[dag_id] else ():
            bounded = replace(link, window=None) if link.window == "all" else link
            for period in periods[dag_id]:
                read = view.graph.span_read(dag_id, period, bounded).periods(view.cadence(link.upstream))
                periods[link.upstream] |= _due(view, link.upstream, read)
            _refuse_too_many(link.upstream, periods[link.upstream])


def _add_followers(
    view: View, roles: dict[str, dict[Period, str]], todo: list[tuple[str, Period]], sensors: bool
) -> None:
    graph, tracker, seen, now = view.graph, view.tracker, set(todo), datetime.now(UTC)
    todo.sort(key=lambda place: place[1], reverse=True)
    covered: dict[tuple[str, Link], datetime] = {}  # All later periods read through a window of "all" too.
    while todo:
        place = todo.pop()
        for reader, link in graph.links_to.get(place[0], ()):
            plain = sensors and link.kind == Kind.SENSOR
            if not (link.follow or plain) or graph.outlines[reader].twin:
                continue
            if link.window == "all":
                if covered.get((reader, link), now) <= place[1].start:
                    continue
                covered[reader, link] = place[1].start
            for period in tracker.known_readers(reader, link, place[1]):
                too_old = link.follow_seconds is not None and (now - period.end).total_seconds() > link.follow_seconds
                if (reader, period) in seen or too_old or graph.closes_circle((reader, period), place):
                    continue
                if tracker.row(reader, period).record.finished:
                    seen.add((reader, period))
                    todo.append((reader, period))
                    roles[reader][period] = "run" if plain and not view.entry(reader).stopped else "follows"


def _due(view: View, dag_id: str, periods: Iterable[Period]) -> set[Period]:
    cadence, now = view.cadence(dag_id), datetime.now(UTC)
    return {period for period in periods if cadence.due(period) <= now}


def _refuse_too_many(dag_id: str, periods: list[Period] | set[Period]) -> None:
    if len(periods) > MOST_PERIODS:
        raise Refused(f"That is more than {MOST_PERIODS:,} runs of {dag_id}. Take fewer days at a time.")
