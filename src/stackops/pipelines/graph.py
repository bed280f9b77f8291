"""Which periods read which, by the links as they are declared now."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from datetime import datetime, time, timedelta
from functools import cached_property
from hashlib import sha256

from stackkit.links import windows
from stackkit.links.link import Kind, Link
from stackkit.links.matching import Span, reader_span, upstream_span
from stackkit.periods import Cadence, Period
from stackops.pipelines.outline import BrokenLink, DagOutline, no_such_dag

Place = tuple[str, Period]  # A DAG's id, and one of its periods.


class Graph:
    def __init__(self, outlines: Mapping[str, DagOutline]) -> None:
        self.outlines = outlines
        self.links_to: dict[str, list[tuple[str, Link]]] = defaultdict(list)
        for dag_id, outline in outlines.items():
            for _, link in outline.all_links if outline.cadence else ():
                self.links_to[link.upstream].append((dag_id, link))
        self._above = {name: self._reach(name, lambda link: True) for name in outlines}
        self._rank = {name: len(self._reach(name, lambda link: link.offset_seconds >= 0)) for name in outlines}

    def outline(self, dag_id: str) -> DagOutline:
        if dag_id not in self.outlines:
            raise BrokenLink(no_such_dag(dag_id, self.outlines))
        return self.outlines[dag_id]

    def cadence(self, dag_id: str) -> Cadence:
        return self.outline(dag_id).periods()

    @cached_property
    def order(self) -> list[str]:
        """The DAGs that have periods, upstream ones first."""
        names = [name for name, outline in self.outlines.items() if outline.cadence]
        return sorted(names, key=lambda name: (self.depth(name), self._rank[name], name))

    def depth(self, dag_id: str) -> int:
        """Greater than that of any DAG upstream, unless the two lie on a circle."""
        return len(self._above[dag_id])

    def linked(self, dag_id: str, *, upstream: bool, downstream: bool) -> set[str]:
        """The DAG, those downstream of it, and those upstream of any of them."""
        found = self.downstream([dag_id]) if downstream else {dag_id}
        return self.upstream(found) if upstream else found

    def downstream(self, dag_ids: Collection[str]) -> set[str]:
        """With these themselves, as in `upstream`."""
        return {name for name, above in self._above.items() if not above.isdisjoint(dag_ids)}

    def upstream(self, dag_ids: Collection[str]) -> set[str]:
        return {name for dag_id in dag_ids for name in self._above[dag_id]}

    def takes_part(self, dag_id: str) -> bool:
        """Whether the keeper may run this DAG's periods again unasked. Other DAGs keep Airflow's ways."""
        outline = self.outlines[dag_id]
        links = [*outline.links.values(), *(link for _, link in self.links_to.get(dag_id, ()))]
        return not outline.twin and (outline.business_days or any(link.follow for link in links))

    def span_read(self, dag_id: str, period: Period, link: Link) -> Span:
        own, upstream = self.cadence(dag_id), self.cadence(link.upstream)
        offset = timedelta(seconds=link.offset_seconds)
        if link.kind == Kind.OPAQUE:
            return Span(period.start, period.start)
        if link.kind == Kind.SENSOR:
            awaited = upstream.period_of_date(period.logical_date + offset)
            return Span(awaited.start, awaited.end)
        span = upstream_span(own, period, upstream, offset, self._window(dag_id, link))
        if link.upstream == dag_id and link.window is not None:
            return Span(span.start, min(span.end or period.start, period.start))
        return span

    def span_of_readers(self, dag_id: str, link: Link, awaited: Period) -> Span:
        """The periods of `dag_id` that read `awaited` through that link."""
        own, upstream = self.cadence(dag_id), self.cadence(link.upstream)
        offset = timedelta(seconds=link.offset_seconds)
        if link.kind == Kind.OPAQUE:
            return Span(awaited.start, awaited.start)
        if link.kind == Kind.SENSOR:
            first, last = upstream.logical_dates(awaited, awaited)
            near = own.periods_between(own.period_of_date(first - offset).start, own.period_of_date(last - offset).end)
            found = [each for each in near if awaited in self.span_read(dag_id, each, link)]
            return Span(found[0].start, found[-1].end) if found else Span(awaited.start, awaited.start)
        span = reader_span(own, awaited, upstream, offset, self._window(dag_id, link))
        if link.upstream == dag_id and link.window is not None:
            return Span(max(span.start or awaited.end, awaited.end), span.end)
        return span

    def carries_on(self, dag_id: str, link: Link) -> bool:
        """Whether the link leads back to earlier periods of its own DAG, as in a running total."""
        on_circle = dag_id in self._above.get(link.upstream, ())
        return link.upstream == dag_id or (on_circle and link.offset_seconds < 0)

    def closes_circle(self, reader: Place, read: Place) -> bool:
        """Whether following this could lead back to it, so that each run made the next one stale for ever.

        Among DAGs that wait for each other, a period follows only those that come strictly before it.
        """
        return reader[0] in self._above[read[0]] and self._turn(*read) >= self._turn(*reader)

    @cached_property
    def signatures(self) -> dict[str, str]:
        """For each DAG with periods, a text that changes whenever an edit could change how they stand."""
        return {name: sha256(repr(self._basis(name)).encode()).hexdigest() for name in self.order}

    def _basis(self, dag_id: str) -> list[object]:
        def calendar(name: str) -> object:
            outline = self.outlines[name]
            return outline.cadence and (outline.cadence.signature, outline.first_day, outline.catches_up)

        own = self.outlines[dag_id]
        basis = [calendar(dag_id), own.scheduled, own.business_days, own.twin, self.takes_part(dag_id)]
        for task, link in own.all_links:
            basis += [task, link, sorted(own.tasks_after.get(task, ()))]
            if upstream := self.outlines.get(link.upstream):
                basis += [calendar(link.upstream), upstream.scheduled]
                if link.tasks or link.group:
                    basis += [sorted(upstream.tasks), sorted(upstream.groups.get(link.group or "", ()))]
                    basis += sorted(upstream.with_ancestors([*link.tasks, *upstream.groups.get(link.group or "", ())]))
                if dag_id in self._above[link.upstream]:
                    basis += [self._rank[dag_id], self._rank[link.upstream]]
        return basis

    def _window(self, dag_id: str, link: Link) -> windows.Window:
        # A twin is run for one period, and nobody runs the twins upstream for the earlier ones.
        return None if self.outlines[dag_id].twin else windows.decode(link.window)

    def _turn(self, dag_id: str, period: Period) -> tuple[datetime, int]:
        end = period.local_end
        by_date = self.cadence(dag_id).once_a_day
        return datetime.combine(end.date(), time()) if by_date else period.end.replace(tzinfo=None), self._rank[dag_id]

    def _reach(self, dag_id: str, counts: Callable[[Link], bool]) -> set[str]:
        found, todo = {dag_id}, [dag_id]
        while todo:
            for link in self.outlines[todo.pop()].links.values():
                if link.upstream in self.outlines and link.upstream not in found and counts(link):
                    found.add(link.upstream)
                    todo.append(link.upstream)
        return found
