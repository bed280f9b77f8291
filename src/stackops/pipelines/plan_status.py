"""How far a plan has got, and whether anything in it can still move."""

from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

from stackkit.periods import Period
from stackops.pipelines import notes, requests
from stackops.pipelines.graph import Place
from stackops.pipelines.selection import Selection, is_pending
from stackops.pipelines.starting import room
from stackops.pipelines.states import PeriodState
from stackops.pipelines.view import View


def period_json(
    view: View, dag_id: str, period: Period, state: PeriodState, visible: Collection[str]
) -> dict[str, Any]:
    return {
        "start": period.start.isoformat(),
        "end": period.end.isoformat(),
        "day": period.day.isoformat(),
        "label": view.cadence(dag_id).label(period),
        **state.to_json(visible),
    }


def describe(view: View, selection: Selection, visible: Collection[str]) -> dict[str, Any]:
    states, roots = view.states(selection.roles), _Roots(view)
    asked = {name for name, roles in selection.roles.items() if "run" in roles.values()}
    broken = {name for name, entry in view.catalog.entries.items() if entry.import_error}
    paused, stuck, dags = set(selection.paused), [], []
    moving = bool(view.changes.postponed & selection.roles.keys())
    for dag_id, roles in selection.roles.items():
        periods = []
        for period, role in roles.items():
            state = states[dag_id][period]
            if pending := is_pending(state):
                root, stopped_dag = roots.of((dag_id, period))
                if stopped_dag and role == "follows" and stopped_dag not in asked | broken:
                    paused.add(stopped_dag)
                    pending = False
                elif roots.can_move(root) and not stopped_dag:
                    moving = True
                else:
                    stuck.append(roots.first_stopped((dag_id, period)) or root)
            periods.append(period_json(view, dag_id, period, state, visible) | {"role": role, "pending": pending})
        if dag_id in visible:
            dags.append({"dag_id": dag_id, "paused": view.entry(dag_id).paused, "periods": periods})
    return {
        "status": "running" if moving else "blocked" if stuck else "done",
        "blocked_by": roots.describe(stuck[0], visible) if stuck and not moving else None,
        "paused": sorted(name for name in paused if name in visible),
        "dags": dags,
    }


class _Roots:
    def __init__(self, view: View) -> None:
        self.view, self.tracker = view, view.tracker
        self.unstartable = notes.problems_about(view, requests.STARTING)
        self.obstructed: dict[str, list[Period]] = defaultdict(list)
        for dag_id, period in sorted({*view.store.where("under_way"), *self.tracker.changed}):
            if (run := self.tracker.row(dag_id, period).record.active) and run.obstacle:
                self.obstructed[dag_id].append(period)
        self.known: dict[Place, tuple[Place, str | None]] = {}

    def of(self, place: Place) -> tuple[Place, str | None]:
        """What it is waiting for in the end, and a DAG on the way there that is paused or broken."""
        path: dict[Place, None] = {}
        while place not in self.known and place not in path:
            path[place] = None
            state = self.tracker.row(*place).state
            if not (state.cause and is_pending(state)):
                break
            place = state.cause
        root, stopped = self.known.get(place) or (self._slot_holder(place) or place, None)
        for step in reversed(path):
            self.known[step] = root, stopped = root, stopped or (step[0] if self._is_stopped(step) else None)
        return root, stopped

    def first_stopped(self, place: Place) -> Place | None:
        stopped = self.known[place][1]
        return next(step for step in self.view.chain(*place) if step[0] == stopped) if stopped else None

    def can_move(self, root: Place) -> bool:
        (dag_id, period), (record, state) = root, self.tracker.row(*root)
        entry = self.view.entry(dag_id)
        if state.cause and is_pending(state):
            return False  # A circle.
        if record.active:
            return not record.active.obstacle
        if record.finished or record.requested:
            return state.ready and dag_id not in self.unstartable
        # The scheduler is catching up, and will get to it.
        scheduled = entry.next_logical_date is not None and entry.next_logical_date <= period.logical_date
        return scheduled and not entry.stopped and self.view.cadence(dag_id).due(period) <= datetime.now(UTC)

    def describe(self, root: Place, visible: Collection[str]) -> dict[str, Any]:
        dag_id, period = root
        if dag_id not in visible:
            return {"dag_id": "a DAG", "label": "that you may not see", "state": "unknown", "reason": ""}
        shown = period_json(self.view, dag_id, period, self.view.state(*root), visible)
        reason = self.unstartable[dag_id][0] if dag_id in self.unstartable else shown["reason"]
        return {"dag_id": dag_id, "label": shown["label"], "state": shown["state"], "reason": reason}

    def _slot_holder(self, place: Place) -> Place | None:
        """If this period only lacks a slot, and all are held by runs that can never end: the first of those."""
        (dag_id, _), (record, state) = place, self.tracker.row(*place)
        if not (holders := self.obstructed.get(dag_id)) or state.cause:
            return None
        entry, states = self.view.entry(dag_id), [self.tracker.row(dag_id, each).state for each in holders]
        if record.active:
            no_slot = state.state == "queued" and len(holders) >= entry.max_active_runs
        else:
            no_slot = state.ready and not room(entry.max_active_runs, states, entry.next_run_at, datetime.now(UTC))
        return (dag_id, holders[0]) if no_slot else None

    def _is_stopped(self, place: Place) -> bool:
        return bool(self.view.entry(place[0]).stopped) and is_pending(self.tracker.row(*place).state)
