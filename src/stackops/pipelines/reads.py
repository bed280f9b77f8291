"""What each link read, and whether the upstream has moved on since."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import TextClause, text

from stackkit.links.link import Link, Verdict
from stackkit.periods import Period
from stackops.pipelines.looking import View
from stackops.pipelines.verdicts import Look

RECORD = text("""
    INSERT INTO stackkit.link_reads
    VALUES (:dag_id, :start, :task_id, :link, :upstream, tstzrange(:first, :last, '[]'),
            :verdict, :message, :fingerprint)
    ON CONFLICT (dag_id, period_start, task_id) DO UPDATE
    SET (link, upstream, upstream_starts, verdict, message, fingerprint, read_at, unchecked) = (
        excluded.link, excluded.upstream, excluded.upstream_starts, excluded.verdict, excluded.message,
        excluded.fingerprint, excluded.read_at, true)
""")
OF_PERIODS = text("""
    SELECT * FROM stackkit.link_reads
    WHERE dag_id = :dag_id AND period_start = ANY(CAST(:starts AS timestamptz[]))
""")
UNCHECKED = text("SELECT * FROM stackkit.link_reads WHERE unchecked ORDER BY period_start")


@dataclass(frozen=True)
class Read:
    dag_id: str
    period: Period
    task_id: str
    link: Link
    verdict: str
    message: str
    fingerprint: str
    read_at: datetime
    unchecked: bool


def record(view: View, dag_id: str, period: Period, task_id: str, link: Link, look: Look) -> None:
    # A link that found no upstream periods is looked at again whenever any run of that DAG ends.
    first, last = (look.periods[0].start, look.periods[-1].start) if look.periods else ("-infinity", "infinity")
    key = {"dag_id": dag_id, "start": period.start, "task_id": task_id}
    what = {"link": json.dumps(link.to_json()), "upstream": link.upstream, "first": first, "last": last}
    seen = {"verdict": look.verdict.value, "message": look.message, "fingerprint": look.fingerprint}
    view.session.execute(RECORD, key | what | seen)


def of_periods(view: View, dag_id: str, periods: Iterable[Period]) -> list[Read]:
    return _select(view, OF_PERIODS, {"dag_id": dag_id, "starts": [period.start for period in periods]})


def unchecked(view: View) -> list[Read]:
    return _select(view, UNCHECKED, {})


def _select(view: View, query: TextClause, values: dict[str, object]) -> list[Read]:
    found = []
    for row in view.session.execute(query, values).all():
        entry = view.catalog.get(row.dag_id)
        period = entry and entry.shape.cadence and entry.shape.cadence.period_at(row.period_start)
        if period and period.start == row.period_start:  # Else the DAG, or that schedule, is gone.
            seen = row.verdict, row.message, row.fingerprint, row.read_at, row.unchecked
            found.append(Read(row.dag_id, period, row.task_id, Link.from_json(row.link), *seen))
    return found


def is_followed(view: View, read: Read) -> bool:
    shape = view.entry(read.dag_id).shape
    link = shape.links.get(read.task_id)
    # Links that lie on a cycle are not followed: each run would make the next one stale, for ever.
    return bool(
        link
        and link.follow
        and not shape.twin
        and not view.catalog.closes_cycle(read.dag_id, read.link, followed_only=True)
    )


def is_stale(view: View, read: Read) -> bool:
    """Whether the upstream has come to rest on something other than what the link read."""
    if not is_followed(view, read):
        return False
    now = view.look(read.dag_id, read.period, read.link)
    if not now.settled or now.fingerprint == read.fingerprint:
        return False
    # A link fails at the first failed part. The other parts ending is no news.
    failed_early = now.verdict == read.verdict == Verdict.FAILED and not read.fingerprint
    # Only a run makes a day stale, not an edit such as a new task in an awaited group.
    return not failed_early and (read.unchecked or not now.recorded)


def upstream_will_change(view: View, dag_id: str, period: Period, seen: set[tuple[str, Period]]) -> bool:
    """Whether anything upstream is running or due to run again, so that running now means running twice."""
    for read in of_periods(view, dag_id, [period]):
        if not is_followed(view, read):
            continue
        upstream = read.link.upstream
        look = view.look(dag_id, period, read.link)
        if look.verdict == Verdict.WAITING and any(_under_way(view, upstream, each) for each in look.periods):
            return True
        periods = [each for each in look.periods if (upstream, each) not in seen]
        seen.update((upstream, each) for each in periods)
        further = of_periods(view, upstream, periods) if periods else []
        if any(is_stale(view, each) for each in further):
            return True
        if any(upstream_will_change(view, upstream, each, seen) for each in {read.period for read in further}):
            return True
    return False


def _under_way(view: View, dag_id: str, period: Period) -> bool:
    run = view.run(dag_id, period)
    return run is not None and not run.finished
