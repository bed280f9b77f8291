"""Keeps the stored states true, by judging only the periods that a change can reach.

The keeper saves the outcome. Every other reader works it out afresh on top of what is saved, and so is right
even while the keeper is behind.
"""

import heapq
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, Protocol

from stackkit.links.link import Link, Verdict
from stackkit.periods import Period
from stackops.pipelines import records, repeats
from stackops.pipelines.findings import Clock, Results, own_findings
from stackops.pipelines.graph import Graph, Place
from stackops.pipelines.outline import BrokenLink
from stackops.pipelines.records import Doubt, Record, Run, Why
from stackops.pipelines.states import PeriodState, forced_inputs, period_state
from stackops.pipelines.verdicts import Input, LinkResult, input_of, judge

log = logging.getLogger(__name__)


class Row(NamedTuple):
    record: Record
    state: PeriodState

    @property
    def forced_at(self) -> float:
        """When it last began a run that a person had caused, there or upstream."""
        if (run := self.record.run) is None:
            return 0
        return run.repeat.forced_at if run.repeat and not self.state.forced else run.queued


NO_ROW = Row(Record(), PeriodState("missing", "It has no run."))


class Storage(Protocol):
    def row(self, dag_id: str, period: Period) -> Row:
        """NO_ROW if there is none."""

    def extent(self, dag_id: str) -> tuple[datetime, datetime] | None:
        """From the start of the DAG's first stored period to the end of its last."""

    def periods(self, dag_id: str) -> Iterable[Period]:
        """All that are stored."""


class Tracker:
    def __init__(self, graph: Graph, storage: Storage, clock: Clock, among: Collection[str]) -> None:
        self.graph, self.storage, self.clock, self.among = graph, storage, clock, among
        self.changed: dict[Place, Row] = {}
        self._added: dict[str, tuple[datetime, datetime]] = {}
        self._inputs: dict[Place, dict[Link, Input]] = {}
        self._as_readers_saw: dict[Place, Row] = {}
        self._todo: list[tuple[int, Period, str]] = []
        self._queued: set[Place] = set()

    def row(self, dag_id: str, period: Period) -> Row:
        return self.changed.get((dag_id, period)) or self.storage.row(dag_id, period)

    def see(self, dag_id: str, runs: Iterable[tuple[Period, Run]], were_under_way: Iterable[Period]) -> None:
        """`runs` are the DAG's runs that are under way, were so at the last look, or have changed since."""
        by_period: dict[Period, list[Run]] = defaultdict(list, {period: [] for period in were_under_way})
        for period, run in runs:
            by_period[period].append(run)
        for period, its_runs in by_period.items():
            self.put(dag_id, period, records.updated(self.row(dag_id, period).record, its_runs, self.clock.now))

    def put(self, dag_id: str, period: Period, record: Record) -> None:
        before = self.row(dag_id, period)
        if record != before.record:
            self._replace((dag_id, period), before, before._replace(record=record))
            first, last = self._added.get(dag_id, (period.start, period.end))
            self._added[dag_id] = min(first, period.start), max(last, period.end)
        self.judge_again(dag_id, period)

    def restart(self, place: Place, run: Run, why: Why, *, by_person: bool) -> None:
        """The keeper has queued that run."""
        row = self.row(*place)
        if last := row.record.finished:
            outline = self.graph.outlines[place[0]]
            forced = any(at > read for at, read in forced_inputs(outline, last, self._results(place)))
            # Its last digests say nothing if we do not know that they describe what is there.
            flaws = {each.flaw for each in own_findings(self.graph, place, row.record, self.clock)}
            automatic = not (by_person or forced or row.record.doubt or "unknown" in flaws)
            past = replace(last, repeat=None) if row.state.forced else last
            repeat = repeats.repeat_of(past, row.forced_at, run.restarted) if automatic else None
            run = replace(run, why=why, repeat=repeat, rival=_rival(last, run))
        self.put(*place, replace(row.record, active=run, requested=False))

    def doubt(self, dag_id: str, period: Period, doubt: Doubt) -> None:
        """Unless all of the period has run since."""
        record = self.row(dag_id, period).record
        if dag_id in self.among and record.run and record.run.began < doubt.since:
            self.put(dag_id, period, replace(record, doubt=doubt))

    def worked_unseen(self, dag_id: str, period: Period, at: float) -> None:
        """A task began at that time, in a run that has been deleted since."""
        record = self.row(dag_id, period).record
        if record.finished and (record.finished.ended or 0) < at and not record.doubt:
            self.doubt(dag_id, period, Doubt(records.DELETED, at))

    def judge_again(self, dag_id: str, period: Period) -> None:
        if dag_id in self.among and (dag_id, period) not in self._queued:
            self._queued.add((dag_id, period))
            heapq.heappush(self._todo, (self.graph.depth(dag_id), period, dag_id))

    def judge_all_again(self, dag_id: str) -> None:
        for period in self.storage.periods(dag_id):
            self.judge_again(dag_id, period)

    def settle(self) -> None:
        """Judge what has changed, then what reads that, as far as any state changes."""
        while self._todo:
            _, period, dag_id = heapq.heappop(self._todo)
            self._queued.remove(place := (dag_id, period))
            before = self.row(*place)
            if (state := self._judge(place, before.record)) != before.state:
                self._replace(place, before, before._replace(state=state))
            if seen := self._as_readers_saw.pop(place, None):
                for reader, link in self.graph.links_to.get(dag_id, ()):
                    if reader in self.among:
                        self._tell_readers(place, seen, reader, link)

    def look(self, dag_id: str, period: Period, link: Link) -> LinkResult:
        try:
            own, upstream = self.graph.outline(dag_id), self.graph.outline(link.upstream)
            upstream.parts(link)
            read = [(each, self._input(link, each)) for each in self.periods_read(dag_id, period, link)]
            result = judge(own, period, link, upstream, read)
            if result.verdict == Verdict.SKIPPED and self.graph.carries_on(dag_id, link):
                return replace(result, verdict=Verdict.PASSED)  # Or one skipped day would skip all later ones.
            return result
        except BrokenLink as error:
            return LinkResult(Verdict.BROKEN, str(error))
        except (ValueError, OverflowError) as error:  # From a timetable.
            return LinkResult(Verdict.BROKEN, f"The periods of {link.upstream} cannot be worked out: {error}")

    def periods_read(self, dag_id: str, period: Period, link: Link) -> Iterator[Period]:
        span, upstream = self.graph.span_read(dag_id, period, link), self.graph.outline(link.upstream)
        if span.start is not None:
            return span.periods(upstream.periods())
        own = self.graph.span_read(dag_id, period, replace(link, window=None))
        beginnings = [own.start or period.start, *(self.extent(link.upstream) or ())]
        if upstream.catches_up and upstream.first_day:
            beginnings.append(upstream.periods().midnight(upstream.first_day))
        return span.periods(upstream.periods(), since=min(beginnings))

    def extent(self, dag_id: str) -> tuple[datetime, datetime] | None:
        ends = [*(self.storage.extent(dag_id) or ()), *self._added.get(dag_id, ())]
        return (min(ends), max(ends)) if ends else None

    def known_readers(self, reader: str, link: Link, awaited: Period) -> Iterator[Period]:
        """The periods that read `awaited` through that link, and have run or are to."""
        if extent := self.extent(reader):
            for period in self.graph.span_of_readers(reader, link, awaited).periods(
                self.graph.cadence(reader), *extent
            ):
                if self.row(reader, period) is not NO_ROW:
                    yield period

    def _replace(self, place: Place, before: Row, row: Row) -> None:
        self._as_readers_saw.setdefault(place, before)
        self._inputs.pop(place, None)
        self.changed[place] = row

    def _results(self, place: Place) -> Results:
        return [(task_id, link, self.look(*place, link)) for task_id, link in self.graph.outlines[place[0]].all_links]

    def _judge(self, place: Place, record: Record) -> PeriodState:
        if record == NO_ROW.record:
            return NO_ROW.state
        try:
            return period_state(self.graph, place, record, self._results(place), self.clock)
        except Exception as error:  # One DAG's trouble must not stop another's.
            log.exception("Could not judge %s %s.", place[0], place[1].start)
            reason = f"It cannot be judged: {error}"
            return PeriodState("unknown", reason, flaw="unknown", judge_again_at=self.clock.now + 60)

    def _tell_readers(self, place: Place, seen: Row, reader: str, link: Link) -> None:
        try:
            if self._input_from(link, seen) != self._input(link, place[1]):
                for period in self.known_readers(reader, link, place[1]):
                    self.judge_again(reader, period)
        except BrokenLink:
            pass  # Its readers show that already.
        except Exception:
            log.exception("Could not work out which periods of %s read %s.", reader, place[0])
            self.judge_all_again(reader)

    def _input(self, link: Link, period: Period) -> Input:
        known = self._inputs.setdefault((link.upstream, period), {})
        if (seen := known.get(link)) is None:
            seen = known[link] = self._input_from(link, self.row(link.upstream, period))
        return seen

    def _input_from(self, link: Link, row: Row) -> Input:
        upstream = self.graph.outline(link.upstream)
        seen = input_of(upstream, link, upstream.parts(link), row.record)
        if (run := row.record.run) is None:
            return seen._replace(will_rerun=row.state.will_rerun, flaw=row.state.flaw)
        unchanged = seen.unchanged if row.state.forced or row.record.doubt else repeats.unchanged(upstream, link, run)
        return seen._replace(
            will_rerun=row.state.will_rerun, flaw=row.state.flaw, forced_at=row.forced_at, unchanged=unchanged
        )


def _rival(last: Run, run: Run) -> float:
    return last.rival if last.run_id == run.run_id else max(last.rival, last.ended or 0)
