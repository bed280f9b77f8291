"""The DAGs and how their periods stand, for the length of one request or chore."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.periods import Cadence, Period
from stackops.airflow_compat import run_history
from stackops.pipelines.catalog import Catalog, Entry
from stackops.pipelines.changes import Changes
from stackops.pipelines.code import Code
from stackops.pipelines.graph import Graph, Place
from stackops.pipelines.records import Run
from stackops.pipelines.starting import causes
from stackops.pipelines.states import RIGHT, PeriodState, as_shown
from stackops.pipelines.store import Store
from stackops.pipelines.tracker import NO_ROW, Tracker

Found = tuple[str, Period, PeriodState]

NOT_YET_JUDGED = "The keeper is going through the history after an upgrade or an edit, and has yet to get here."

HELD = text("SELECT dag_id, task_id, period_key, reason FROM stackkit.held_files ORDER BY task_id")
PROBLEMS = text("SELECT dag_id, reason FROM stackkit.dag_problems ORDER BY topic")
FINISHED = "dag_id = :dag_id AND period_key < :before AND NOT under_way AND NOT requested AND ended_at IS NOT NULL"


class View:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.catalog = Catalog(session)

    @property
    def graph(self) -> Graph:
        return self.catalog.graph

    @cached_property
    def store(self) -> Store:
        return Store(self.session, self.graph)

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.store)

    @cached_property
    def code(self) -> Code:
        return Code(self.session, self.graph)

    @property
    def tracker(self) -> Tracker:
        """With all that has happened up to now, whether or not the keeper has seen it."""
        self.changes.tracker.settle()
        return self.changes.tracker

    def entry(self, dag_id: str) -> Entry:
        self.graph.outline(dag_id)  # Raises BrokenLink.
        return self.catalog.entries[dag_id]

    def cadence(self, dag_id: str) -> Cadence:
        return self.graph.cadence(dag_id)

    def run(self, dag_id: str, period: Period) -> Run | None:
        """The deciding run: one that is under way, or else the last to have ended."""
        return self.tracker.row(dag_id, period).record.run

    def state(self, dag_id: str, period: Period) -> PeriodState:
        return self.states({dag_id: [period]})[dag_id][period]

    def states(self, wanted: Mapping[str, Iterable[Period]]) -> dict[str, dict[Period, PeriodState]]:
        found = {dag_id: dict.fromkeys(periods, NO_ROW.state) for dag_id, periods in wanted.items()}
        changed = self.tracker.changed
        for (dag_id, period), state in self.store.states(found):
            found[dag_id][period] = state
        for (dag_id, period), (record, state) in changed.items():
            if period in found.get(dag_id, ()):
                found[dag_id][period] = state.with_run(record.run)
        for dag_id in self.changes.postponed & found.keys():
            found[dag_id] = dict.fromkeys(found[dag_id], PeriodState("unknown", NOT_YET_JUDGED))
        names = [(dag_id, state.run_id) for dag_id in found for state in found[dag_id].values() if state.run_id]
        existing = run_history.existing_runs(self.session, names)
        for dag_id, states in found.items():
            stopped = self.entry(dag_id).stopped
            for period, state in states.items():
                if state.run_id and (dag_id, state.run_id) not in existing:
                    state = replace(state, run_id=None)
                held, outdated = self._held.get((dag_id, period), ""), self.code.difference(dag_id, state.code)
                states[period] = as_shown(state, stopped=stopped, held=held, outdated=outdated)
        return found

    def chain(self, dag_id: str, period: Period) -> list[Place]:
        """From this period, along what each waits for or failed on, to the root."""
        tracker = self.tracker
        return [place for place, _ in causes(lambda *place: tracker.row(*place).state, (dag_id, period))]

    def root_cause(self, dag_id: str, period: Period) -> list[Found]:
        return self._found(self.chain(dag_id, period))

    def not_right(self, dag_id: str | None = None) -> list[Found]:
        """In all history, upstream DAGs first."""
        judged = [name for name in self.graph.order if name in self.changes.among]
        names = [name for name in judged if dag_id in (None, name) and not self.graph.outlines[name].twin]
        places = {*self.store.where("state NOT IN ('done', 'skipped')"), *self.tracker.changed, *self._held}
        places.update(self._outdated(names))
        missing = {place for name in names for place in self._without_run(name)}
        turn = {name: number for number, name in enumerate(names)}
        ordered = sorted((each for each in places | missing if each[0] in turn), key=lambda each: (turn[each[0]], each))
        return [
            (name, period, state)
            for name, period, state in self._found(ordered)
            if state.state not in RIGHT and (state != NO_ROW.state or (name, period) in missing)
        ]

    def outdated(self, dag_id: str) -> list[Found]:
        """Those that other code made, also if they show as stale or held."""
        return self._found(sorted(self._outdated([dag_id])))

    def count_outdated(self, dag_ids: Iterable[str]) -> dict[str, int]:
        """As the keeper last saved them."""
        counts: Counter[str] = Counter()
        for dag_id, code, count in self.store.with_other_code(dag_ids):
            counts[dag_id] += count if self.code.difference(dag_id, code) else 0
        return counts

    def under_way(self, dag_id: str) -> list[Place]:
        places = {*self.store.where("under_way"), *self.tracker.changed}
        return [place for place in places if place[0] == dag_id and self.tracker.row(*place).record.active]

    def failed(self, since: datetime) -> list[Found]:
        places = {*self.store.where("state = 'failed' AND ended_at >= :since", since=since), *self.tracker.changed}
        found = self._found(sorted(places))
        return [each for each in found if each[2].state == "failed" and each[2].ended_at and each[2].ended_at >= since]

    def pending(self) -> dict[str, int]:
        """For each DAG, how many periods the keeper has yet to run."""
        changed = self.tracker.changed
        places = [place for place in self.store.where("will_rerun") if place not in changed]
        places += [place for place, row in changed.items() if row.state.will_rerun]
        return dict(Counter(dag_id for dag_id, _ in places))

    def problems(self) -> dict[str, list[str]]:
        """What keeps a DAG's periods from being judged, watched or started."""
        found: dict[str, list[str]] = {}
        for dag_id, entry in self.catalog.entries.items():
            outline = entry.outline
            linked = outline.links or outline.watches or outline.business_days or self.graph.links_to.get(dag_id)
            if linked and not outline.twin and (outline.schedule_problem or entry.import_error):
                found[dag_id] = [outline.schedule_problem or entry.stopped]
        postponed = dict.fromkeys(self.changes.postponed, NOT_YET_JUDGED)
        for dag_id, reason in [*self.session.execute(PROBLEMS), *self.changes.unplaced.items(), *postponed.items()]:
            if dag_id in self.catalog.entries:
                found.setdefault(dag_id, []).append(reason)
        return found

    def finished_periods(self, dag_id: str, before: datetime | None = None, limit: int | None = None) -> list[Period]:
        """Newest first, those that the keeper has seen end and that have nothing under way or requested."""
        cadence, bound = self.cadence(dag_id), datetime.max.replace(tzinfo=UTC)
        if before:
            period = cadence.period_at(before)
            bound = self.store.key(dag_id, period if period.start == before else cadence.following(period))
        condition = f"{FINISHED} ORDER BY period_key DESC LIMIT :limit"
        return [period for _, period in self.store.where(condition, dag_id=dag_id, before=bound, limit=limit)]

    def _found(self, places: list[Place]) -> list[Found]:
        wanted: dict[str, list[Period]] = {}
        for dag_id, period in places:
            wanted.setdefault(dag_id, []).append(period)
        states = self.states(wanted)
        return [(dag_id, period, states[dag_id][period]) for dag_id, period in places]

    def _outdated(self, dag_ids: Iterable[str]) -> Iterator[Place]:
        names, changed = set(dag_ids), self.tracker.changed
        for dag_id, code, _ in self.store.with_other_code(names):
            if self.code.difference(dag_id, code):
                yield from (place for place in self.store.with_code(dag_id, code) if place not in changed)
        for place, (record, state) in changed.items():
            if place[0] in names and self.code.difference(place[0], state.with_run(record.run).code):
                yield place

    def _without_run(self, dag_id: str) -> Iterator[Place]:
        """The periods that are due and were promised a run. A DAG that has never been switched on has none."""
        entry, now = self.entry(dag_id), datetime.now(UTC)
        outline, cadence = entry.outline, self.cadence(dag_id)
        if outline.business_days and outline.catches_up and outline.first_day:
            known = set(self.store.periods(dag_id))
            first = cadence.midnight(outline.first_day)
            for period in cadence.periods_between(first, now) if first < now and (known or not entry.paused) else ():
                if period not in known and cadence.due(period) <= now:
                    yield dag_id, period

    @cached_property
    def _held(self) -> dict[Place, str]:
        held: dict[Place, str] = {}
        for dag_id, task_id, key, reason in self.session.execute(HELD):
            if (place := self.store.place(dag_id, key)) and task_id in self.graph.outlines[dag_id].watches:
                held[place] = f"{held.get(place, '')} {reason}".strip()
        return held
