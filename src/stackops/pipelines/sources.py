"""The sources that DAGs wait for, and what their ledger means for the DAGs' periods."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from psycopg import Connection

from stackkit.intake import ledger
from stackkit.intake.location import Location, key_of_period
from stackkit.intake.reruns import rerun_for
from stackkit.periods import Cadence, Period
from stackops.pipelines import notes, requests
from stackops.pipelines.view import View

MOST_RERUNS = 500  # In one round.


@dataclass(frozen=True)
class WatchedSource:
    dag_id: str
    task_id: str
    location: Location
    cadence: Cadence

    def periods(self, names: Iterable[str]) -> list[Period]:
        """From the ledger's names for them."""
        found = (self.location.period_of(key_of_period(name), self.cadence) for name in names)
        return [period for period in found if period]

    def finished(self, view: View, periods: Iterable[Period]) -> list[Period]:
        return [period for period in periods if (run := view.run(self.dag_id, period)) and run.finished]


def watched_sources(view: View) -> list[WatchedSource]:
    outlines = [entry.outline for entry in view.catalog.entries.values()]
    return [
        WatchedSource(outline.dag_id, task_id, Location.from_json(watch), outline.cadence)
        for outline in outlines
        if outline.cadence and not outline.twin
        for task_id, watch in outline.watches.items()
    ]


def pass_on(view: View, db: Connection, source: WatchedSource, retry: bool = False) -> None:
    """Show held files on the page, and ask for re-runs. With `retry`, the store is known to answer."""
    location, held = source.location, {}
    for period in source.periods(ledger.open_periods(db, location.name, ledger.HELD)):
        entry = ledger.last(db, location.expected(period), ledger.HELD)
        held[period] = str(entry and entry.detail)
    notes.set_held_files(view, source.dag_id, source.task_id, held)
    to_run = ledger.open_periods(db, location.name, (*ledger.TO_RUN, "unreachable"), MOST_RERUNS)
    for period in source.finished(view, source.periods(to_run)):
        run = view.run(source.dag_id, period)
        failed = bool(run and run.state == "failed")
        if failed and not retry:
            continue
        if rerun := rerun_for(ledger.entries(db, location.expected(period)), failed, datetime.now(UTC)):
            requests.rerun_for_file(view, source.dag_id, source.task_id, period, *rerun)
