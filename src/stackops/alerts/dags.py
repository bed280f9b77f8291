"""What alerts need to know of the DAGs."""

from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property

from sqlalchemy.orm import Session

from stackkit.alerts import NO_ALERTS
from stackkit.links.link import Link
from stackkit.links.matching import upstream_periods
from stackkit.periods import UnsupportedSchedule
from stackops.airflow_compat.alerts import RunRow, tagged
from stackops.pipelines.catalog import Catalog

BACKFILL = "backfill "


class Dags:
    """For one round. A DAG that has gone since its run, or whose periods cannot be known, is still reported."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.catalog = Catalog(session)

    @cached_property
    def _opted_out(self) -> set[str]:
        return tagged(self.session, NO_ALERTS)

    def is_silent(self, dag_id: str) -> bool:
        entry = self.catalog.get(dag_id)
        return dag_id in self._opted_out or bool(entry and entry.outline.twin)

    def is_switched_on(self, dag_id: str) -> bool:
        entry = self.catalog.get(dag_id)
        return bool(entry and not entry.paused)

    def needs_every_period(self, dag_id: str) -> bool:
        """Otherwise a later run makes up for one that failed."""
        entry = self.catalog.get(dag_id)
        return bool(entry and entry.outline.business_days and entry.outline.catches_up)

    def link(self, dag_id: str, task_id: str) -> Link | None:
        entry = self.catalog.get(dag_id)
        return entry.outline.links.get(task_id) if entry else None

    def is_circular(self, dag_id: str, link: Link) -> bool:
        """Whether the link leads back to its DAG without going to an earlier period."""
        seen, todo = set(), [link]
        while todo:
            if (link := todo.pop()).offset_seconds >= 0 and link.upstream not in seen:
                seen.add(link.upstream)
                todo += entry.outline.links.values() if (entry := self.catalog.get(link.upstream)) else ()
        return dag_id in seen

    def backfill_of(self, run: RunRow) -> str | None:
        """A name that this DAG's runs of one backfill share."""
        return f"{BACKFILL}{run.backfill_id}" if run.backfill_id else None

    def backfill_goes_on(self, run: RunRow, under_way: list[RunRow]) -> bool:
        return any(other.backfill_id == run.backfill_id for other in under_way)

    def label(self, dag_id: str, logical_date: datetime | None, run_after: datetime) -> str:
        if (entry := self.catalog.get(dag_id)) and (cadence := entry.outline.cadence):
            with suppress(UnsupportedSchedule):
                return cadence.label(cadence.period_of_run(logical_date, run_after))
        return f"{logical_date or run_after:%Y-%m-%d %H:%M %Z}"

    def reads(self, run: RunRow, link: Link, upstream: RunRow) -> bool:
        own, other = self.catalog.get(run.dag_id), self.catalog.get(upstream.dag_id)
        if link.upstream != upstream.dag_id or not (own and own.outline.cadence and other and other.outline.cadence):
            return False
        period = own.outline.cadence.period_of_run(run.logical_date, run.run_after)
        periods = upstream_periods(
            own.outline.cadence, period, other.outline.cadence, timedelta(seconds=link.offset_seconds)
        )
        return other.outline.cadence.period_of_run(upstream.logical_date, upstream.run_after) in periods

    def holds_up(self, *dag_ids: str) -> list[str]:
        """A line that names the DAGs which wait for these, also through others, if any does."""
        readers = {
            name: {link.upstream for link in entry.outline.links.values()}
            for name, entry in self.catalog.entries.items()
            if not entry.paused and not entry.outline.twin
        }
        reached = set(dag_ids)
        while more := {name for name, upstreams in readers.items() if upstreams & reached} - reached:
            reached |= more
        return [f"Holds up: {', '.join(sorted(held))}"] if (held := reached - set(dag_ids)) else []
