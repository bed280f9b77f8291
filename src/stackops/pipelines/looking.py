"""Looks at links: finds the upstream runs, and judges them."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

from sqlalchemy.orm import Session

from stackkit.links.link import Link, Verdict
from stackkit.links.matching import upstream_periods
from stackkit.periods import Cadence, Period
from stackops.pipelines.catalog import Catalog, Entry
from stackops.pipelines.history import History, Run
from stackops.pipelines.shapes import BrokenLink, no_such_dag
from stackops.pipelines.verdicts import Look, judge


class View:
    """The DAGs and their runs, for the length of one request."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.catalog = Catalog(session)
        self.history = History(session)

    def entry(self, dag_id: str) -> Entry:
        if entry := self.catalog.get(dag_id):
            return entry
        raise BrokenLink(no_such_dag(dag_id, self.catalog.entries))

    def cadence(self, dag_id: str) -> Cadence:
        return self.entry(dag_id).shape.periods()

    def run(self, dag_id: str, period: Period) -> Run | None:
        return self.history.run(dag_id, self.cadence(dag_id), period)

    def upstream_periods(self, dag_id: str, period: Period, link: Link) -> tuple[Period, ...]:
        offset = timedelta(seconds=link.offset_seconds)
        return upstream_periods(self.cadence(dag_id), period, self.cadence(link.upstream), offset)

    def prefetch(self, links: Iterable[tuple[str, Period, Link]]) -> None:
        """Read the runs for many looks in one query for each upstream DAG."""
        wanted: dict[str, list[Period]] = defaultdict(list)
        for dag_id, period, link in links:
            with suppress(BrokenLink):
                periods = self.upstream_periods(dag_id, period, link)
                wanted[link.upstream] += periods
        for dag_id, all_periods in wanted.items():
            self.history.load(dag_id, self.cadence(dag_id), all_periods)

    def look(self, dag_id: str, period: Period, link: Link) -> Look:
        try:
            upstream = self.entry(link.upstream)
            tasks = upstream.shape.parts(link)
            periods = self.upstream_periods(dag_id, period, link)
        except BrokenLink as error:
            if not self.catalog.get(link.upstream) and self.catalog.still_filling():
                return Look(Verdict.WAITING, f"Waiting: {link.upstream} is not among the DAGs read so far.")
            return Look(Verdict.BROKEN, str(error))
        self.history.load(link.upstream, upstream.shape.periods(), periods)
        look = judge(upstream.shape, tasks, {each: self.run(link.upstream, each) for each in periods})
        if look.verdict == Verdict.WAITING and (upstream.paused or upstream.import_error):
            obstacle = "has an import error" if upstream.import_error else "is paused"
            return replace(look, message=f"{look.message} {link.upstream} {obstacle}.")
        return look
