"""Runs a period again when what it read upstream has changed."""

import logging
from collections import defaultdict

from sqlalchemy import text

from stackkit.periods import Period
from stackops.pipelines import reads
from stackops.pipelines.looking import View
from stackops.pipelines.rerun import run_again

log = logging.getLogger(__name__)

# Left alone if the link has looked again meanwhile.
CHECKED = text("""
    UPDATE stackkit.link_reads SET unchecked = false, fingerprint = :fingerprint
    WHERE (dag_id, period_start, task_id, read_at) = (:dag_id, :start, :task_id, :read_at)
""")


def follow(view: View) -> None:
    by_run: dict[tuple[str, Period], list[reads.Read]] = defaultdict(list)
    for read in reads.unchecked(view):
        by_run[read.dag_id, read.period].append(read)
    for dag_id in {dag_id for dag_id, _ in by_run}:
        view.history.load(dag_id, view.cadence(dag_id), [period for name, period in by_run if name == dag_id])
    for (dag_id, period), unchecked in by_run.items():
        run = view.run(dag_id, period)
        if run is None or run.finished:  # A run under way is compared once it has ended.
            try:
                _compare(view, dag_id, period, unchecked)
                view.session.commit()
            except Exception:  # One DAG's trouble must not hold up the others.
                view.session.rollback()
                log.exception("Could not follow the links of %s %s.", dag_id, period.start)


def _compare(view: View, dag_id: str, period: Period, unchecked: list[reads.Read]) -> None:
    looks = {read: view.look(dag_id, period, read.link) for read in unchecked}
    stale = [read for read in unchecked if reads.is_stale(view, read)]
    if stale:
        reason = f"{stale[0].link.upstream} has changed since this run read it."
        if reads.upstream_will_change(view, dag_id, period, set()) or not run_again(view, dag_id, period, reason):
            return
        log.info("Running %s %s again: %s", dag_id, view.cadence(dag_id).label(period), reason)
    for read, look in looks.items():
        # Taking the new fingerprint now means one run for each change, even if that run never gets to look.
        fingerprint = look.fingerprint or read.fingerprint
        key = {"dag_id": dag_id, "start": period.start, "task_id": read.task_id, "read_at": read.read_at}
        view.session.execute(CHECKED, key | {"fingerprint": fingerprint})
