"""What alerts need to know of the DAGs, their links and their backfills."""

from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from sqlalchemy.orm import Session

from stackkit.alerts import NO_ALERTS
from stackkit.links.link import Link
from stackkit.periods import Period, UnsupportedSchedule
from stackops.airflow_compat.alerts import RunRow, last_success, tagged
from stackops.pipelines import plans
from stackops.pipelines.outline import BrokenLink
from stackops.pipelines.states import RIGHT
from stackops.pipelines.view import View

BACKFILL = "backfill "


class Dags:
    """For one round. A DAG that has gone since its run, or whose periods cannot be known, is still reported."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.view = View(session)
        self._periods: dict[RunRow, Period | None] = {}

    @cached_property
    def _opted_out(self) -> set[str]:
        return tagged(self.session, NO_ALERTS)

    def is_silent(self, dag_id: str) -> bool:
        entry = self.view.catalog.get(dag_id)
        return dag_id in self._opted_out or bool(entry and entry.outline.twin)

    def is_switched_on(self, dag_id: str) -> bool:
        entry = self.view.catalog.get(dag_id)
        return bool(entry and not entry.paused)

    def label(self, dag_id: str, logical_date: datetime | None, run_after: datetime) -> str:
        with suppress(BrokenLink, UnsupportedSchedule):
            cadence = self.view.cadence(dag_id)
            return cadence.label(cadence.period_of_run(logical_date, run_after))
        return f"{logical_date or run_after:%Y-%m-%d %H:%M %Z}"

    def made_up_for(self, runs: list[RunRow]) -> set[RunRow]:
        """The failed runs whose period has succeeded since. In a plain DAG any later success counts."""
        by_dag, successes = defaultdict(list), {}
        for run in runs:
            by_dag[run.dag_id].append(run)
        for dag_id, failed in by_dag.items():
            if (entry := self.view.catalog.get(dag_id)) and entry.outline.business_days:
                periods = {run: period for run in failed if (period := self._period(run))}
                states = dict(self.view.store.states({dag_id: periods.values()}))
                for run, period in periods.items():
                    if (state := states.get((dag_id, period))) and state.state in RIGHT:
                        successes[run] = state.ended_at
            else:
                successes |= dict.fromkeys(failed, last_success(self.session, dag_id))
        return {run for run, at in successes.items() if at and run.ended_at and at > run.ended_at}

    # ---- Links ----

    def link(self, dag_id: str, task_id: str) -> Link | None:
        entry = self.view.catalog.get(dag_id)
        return entry.outline.links.get(task_id) if entry else None

    def reads(self, run: RunRow, link: Link, upstream: RunRow) -> bool:
        """Where runs wait for each other in a circle, one of them counts as reading nothing, and is the cause."""
        if link.upstream == upstream.dag_id and (own := self._period(run)) and (other := self._period(upstream)):
            graph = self.view.graph
            with suppress(UnsupportedSchedule):
                circle = graph.closes_circle((run.dag_id, own), (upstream.dag_id, other))
                return not circle and other in graph.span_read(run.dag_id, own, link)
        return False

    def holds_up(self, *dag_ids: str) -> list[str]:
        """A line that names the DAGs which wait for these, also through others, if any does."""
        readers = {name for each in dag_ids for name in self.view.graph.linked(each, upstream=False, downstream=True)}
        held = sorted(name for name in readers - set(dag_ids) if self.is_switched_on(name) and not self.is_silent(name))
        return [f"Holds up: {', '.join(held)}"] if held else []

    # ---- Backfills: Airflow's own, and the keeper's plans ----

    def backfill_of(self, run: RunRow) -> str | None:
        """A name that this DAG's runs of one backfill share."""
        if plan := self._plan(run):
            return f"{BACKFILL}plan {plan} in {run.dag_id}"
        return f"{BACKFILL}{run.backfill_id}" if run.backfill_id else None

    def backfill_goes_on(self, run: RunRow, under_way: list[RunRow]) -> bool:
        name = self.backfill_of(run)
        if any(self.backfill_of(other) == name for other in under_way):
            return True
        return (plan := self._plan(run)) is not None and plans.goes_on(self.view, plan)

    def _plan(self, run: RunRow) -> int | None:
        return plans.plan_of(self.view, run.dag_id, period) if (period := self._period(run)) else None

    def _period(self, run: RunRow) -> Period | None:
        if run not in self._periods:
            self._periods[run] = None
            with suppress(BrokenLink, UnsupportedSchedule):
                self._periods[run] = self.view.cadence(run.dag_id).period_of_run(run.logical_date, run.run_after)
        return self._periods[run]
