"""Finds what has happened since the keeper last saved, by comparing state, and tells a `Tracker`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import text

from stackkit.links.link import Verdict
from stackkit.periods import DAY, INSTANT, Period
from stackops import progress
from stackops.airflow_compat import run_history
from stackops.pipelines import code, facts
from stackops.pipelines.findings import Clock
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Doubt, Read, Run, Task
from stackops.pipelines.store import BEGINNING, Store
from stackops.pipelines.tracker import Tracker

log = logging.getLogger(__name__)

OVERLAP = timedelta(minutes=5)  # A transaction may commit well after the time that it wrote.
MOST_ROWS = 5_000  # Of history that is judged anew in one round, as after an upgrade.
WAREHOUSE_RESTORED = "The warehouse was restored to a backup from before this run."
METADATA_RESTORED = "It ran again after the backup that Airflow was restored to."

SIGNATURES = text("SELECT dag_id, signature, code FROM stackkit.judged_dags")
SEEN = text("SELECT id, updated_at FROM stackkit.seen_runs")
LOOKS = text("""
    SELECT l.* FROM stackkit.link_looks l
    JOIN unnest(CAST(:dag_ids AS text[]), CAST(:run_ids AS text[])) n (dag_id, run_id) USING (dag_id, run_id)
""")
REQUESTS_CHANGED = text("""
    SELECT dag_id, period_key, asked.dag_id IS NOT NULL
    FROM (SELECT DISTINCT dag_id, period_key FROM stackkit.requests WHERE started_at IS NULL) asked
    FULL JOIN (SELECT dag_id, period_key FROM stackkit.periods WHERE requested) known USING (dag_id, period_key)
    WHERE asked.dag_id IS NULL OR known.dag_id IS NULL
""")
RESTORES = text("SELECT * FROM stackkit.restores WHERE restored_at > :since ORDER BY restored_at")
FORGOTTEN = text("SELECT dag_id, logical_date FROM stackkit.forgotten_runs WHERE restored_at = :restored_at")
FORGET_SIGNATURES = text("DELETE FROM stackkit.judged_dags WHERE dag_id = ANY(:dag_ids)")
KEEP_SIGNATURE = text("INSERT INTO stackkit.judged_dags VALUES (:dag_id, :signature)")
KEEP_CODE = text("UPDATE stackkit.judged_dags SET code = :code WHERE dag_id = :dag_id")
FORGET_SEEN = text("DELETE FROM stackkit.seen_runs WHERE updated_at <= :since")
KEEP_SEEN = text("""
    INSERT INTO stackkit.seen_runs SELECT * FROM unnest(CAST(:ids AS bigint[]), CAST(:times AS timestamptz[]))
    ON CONFLICT (id) DO UPDATE SET updated_at = excluded.updated_at
""")


class Changes:
    """Its cost depends on what has changed and what is under way, not on how long the history is."""

    def __init__(self, store: Store, only: Collection[str] | None = None) -> None:
        """With `only`, it brings the records of those DAGs up to date, and their states are not to be relied on."""
        self.store, self.session, self.graph = store, store.session, store.graph
        self.now = datetime.now(UTC)
        self.reached = progress.of(self.session, "following since", "recorded", "restores", "history lost")
        following_since = self.reached.get("following since", BEGINNING).timestamp()
        judged = self.session.execute(SIGNATURES).all()
        self.signatures = {row.dag_id: row.signature for row in judged}
        self.noted_code = {row.dag_id: row.code for row in judged}
        # Also those that were absent: their runs went unrecorded meanwhile.
        edited = [name for name in self.graph.order if self.signatures.get(name) != self.graph.signatures[name]]
        self.postponed = self._too_much(edited) if only is None else set()
        self.among = {name for name in self.graph.order if only is None or name in only} - self.postponed
        self.edited = self.among.intersection(edited)
        clock = Clock(self.now.timestamp(), following_since, self.reached.get("history lost", BEGINNING).timestamp())
        self.tracker = Tracker(self.graph, store, clock, self.among)
        self.unplaced: dict[str, str] = {}  # Why a run of the DAG belongs to no period.
        self._runs()
        self._requests()
        self._restores()
        for dag_id in self.edited:
            self.tracker.judge_all_again(dag_id)
        for place in store.where("judge_again_at <= :now", now=self.now):
            self.tracker.judge_again(*place)

    def save(self) -> None:
        """Only the keeper does this, having looked at all DAGs."""
        self.save_periods()
        if outdated := self.edited | (self.signatures.keys() - self.among):
            self.session.execute(FORGET_SIGNATURES, {"dag_ids": list(outdated)})
        for dag_id in self.edited:
            self.session.execute(KEEP_SIGNATURE, {"dag_id": dag_id, "signature": self.graph.signatures[dag_id]})
        for dag_id in self.among:
            if (outline := self.graph.outlines[dag_id]).code != self.noted_code.get(dag_id, ""):
                code.note_version(self.session, outline)
                self.session.execute(KEEP_CODE, {"dag_id": dag_id, "code": outline.code})
        if self.unseen:
            self.session.execute(KEEP_SEEN, {"ids": list(self.unseen), "times": list(self.unseen.values())})
        if self.now - self.reached.get("recorded", BEGINNING) > timedelta(minutes=1):
            progress.reach(self.session, "recorded", self.now)
            self.session.execute(FORGET_SEEN, {"since": self.now - OVERLAP})
        if self.restores and not self.postponed:
            progress.reach(self.session, "restores", self.restores[-1].restored_at)

    def save_periods(self) -> None:
        self.tracker.settle()
        self.store.save(self.tracker.changed)
        self.tracker.changed = {}

    def _too_much(self, edited: list[str]) -> set[str]:
        """The DAGs that must wait for a later round, with all that is downstream of them."""
        rows = 0
        for number, dag_id in enumerate(edited):
            if rows >= MOST_ROWS:
                return self.graph.downstream(edited[number:]) - self.graph.upstream(edited[:number])
            rows += max(self.store.count(dag_id), run_history.count_runs(self.session, dag_id))
        return set()

    def _runs(self) -> None:
        since = self.reached.get("recorded", self.now) - OVERLAP
        seen = {row.id: row.updated_at for row in self.session.execute(SEEN)}
        self.unseen = {id: at for id, at in run_history.changed_runs(self.session, since).items() if seen.get(id) != at}
        were_under_way, names = defaultdict(list), []
        for dag_id, period in self.store.where("under_way"):
            if dag_id in self.among and (run := self.store.row(dag_id, period).record.active):
                were_under_way[dag_id].append(period)
                names.append((dag_id, run.run_id))
        rows = run_history.runs(self.session, self.among, ids=self.unseen, names=names, whole_dags=self.edited)
        reads, found = self._reads(rows), defaultdict(list)
        for row in rows:
            outline = self.graph.outlines[row.dag_id]
            try:
                period = outline.periods().period_of_run(row.logical_date, row.run_after)
            except Exception as error:  # One DAG's trouble must not stop another's.
                self.unplaced[row.dag_id] = f"The period of its run {row.run_id} cannot be worked out: {error}"
            else:
                found[row.dag_id].append((period, _run(outline, period, row, reads[row.dag_id, row.run_id])))
        for dag_id in self.edited - self.signatures.keys():
            self._note_skipped(dag_id)
        for dag_id in found.keys() | were_under_way.keys():
            self.tracker.see(dag_id, found[dag_id], were_under_way[dag_id])
        for dag_id, logical_date, worked_at in run_history.work_of_deleted_runs(self.session, since):
            if dag_id in self.among:
                period = self.graph.cadence(dag_id).period_of_date(logical_date)
                self.tracker.worked_unseen(dag_id, period, worked_at.timestamp())

    def _reads(self, rows: Sequence[Any]) -> dict[tuple[str, str], dict[str, Read]]:
        reads: dict[tuple[str, str], dict[str, Read]] = defaultdict(dict)
        names = {"dag_ids": [row.dag_id for row in rows], "run_ids": [row.run_id for row in rows]}
        for look in self.session.execute(LOOKS, names) if rows else ():
            reads[look.dag_id, look.run_id][look.task_id] = Read(
                look.upstream, look.verdict, look.looked_at.timestamp()
            )
        return reads

    def _note_skipped(self, dag_id: str) -> None:
        """A record that a migration wrote cannot have known the DAG's leaves."""
        for period in self.store.periods(dag_id):
            record = self.store.row(dag_id, period).record
            if record.finished:
                finished = _with_outcome(self.graph.outlines[dag_id], record.finished)
                self.tracker.put(dag_id, period, replace(record, finished=finished))

    def _requests(self) -> None:
        for dag_id, key, requested in self.session.execute(REQUESTS_CHANGED).all():
            if dag_id in self.among and (place := self.store.place(dag_id, key)):
                self.tracker.put(*place, replace(self.tracker.row(*place).record, requested=requested))

    def _restores(self) -> None:
        self.restores = self.session.execute(RESTORES, {"since": self.reached.get("restores", BEGINNING)}).all()
        for restore in self.restores:
            taken, restored = restore.taken_at.timestamp(), restore.restored_at.timestamp()
            if restore.part == "warehouse":
                stored = self.store.where("under_way OR ended_at > :taken_at", taken_at=restore.taken_at)
                for place in {*stored, *self.tracker.changed}:
                    run = self.tracker.row(*place).record.run
                    if run and (run.ended or restored) > taken:
                        self.tracker.doubt(*place, Doubt(WAREHOUSE_RESTORED, restored))
            for dag_id, logical_date in self.session.execute(FORGOTTEN, {"restored_at": restore.restored_at}).all():
                if dag_id in self.among:
                    period = self.graph.cadence(dag_id).period_of_date(logical_date)
                    self.tracker.doubt(dag_id, period, Doubt(METADATA_RESTORED, restored))


def _run(outline: DagOutline, period: Period, row: Any, reads: dict[str, Read]) -> Run:
    tasks = {
        name: Task(
            tuple(states), began, ended, marked, tuple(sorted({*versions.split()})), facts.of_task(recorded), idle
        )
        for name, (states, began, ended, marked, versions, recorded, idle) in row.tasks.items()
    }
    for name, read in reads.items():
        if name in tasks and tasks[name].states == ("success",) and read.verdict != Verdict.PASSED:
            tasks[name] = tasks[name]._replace(marked=True)
    queued = row.queued_at.timestamp() if row.queued_at else 0
    ended = row.ended_at.timestamp() if row.state in ("success", "failed") else None
    run = Run(
        row.run_id,
        row.state,
        queued,
        ended,
        tasks,
        reads,
        row.marked,
        attempt=row.attempt,
        cleared=row.clear_number > 0,
    )
    length, due = _made_for(outline, period, row)
    return _with_outcome(outline, replace(run, obstacle=_obstacle(outline, row, run), length=length, due=due))


def _made_for(outline: DagOutline, period: Period, row: Any) -> tuple[float, float | None]:
    """The length and the end of the period that the run was made for. The schedule may have changed since."""
    start, end = period.start, period.end
    own_start, own_end, dated = row.data_interval_start, row.data_interval_end, row.logical_date
    # A manual run can be given any interval.
    if outline.business_days and dated and own_start and own_start < own_end and dated < own_end:
        start, end = own_start, own_end
    elif row.run_type == "scheduled" and row.clear_number == 0 and dated and abs(dated - period.logical_date) >= DAY:
        start = end - INSTANT  # This schedule would not have made it.
    can_be_early = outline.business_days and outline.scheduled and not outline.twin and row.run_type != "scheduled"
    return (end - start).total_seconds(), end.timestamp() if can_be_early else None


def _obstacle(outline: DagOutline, row: Any, run: Run) -> str:
    if row.without_pool:
        task, pool, slots = row.without_pool
        lack = "does not exist" if slots is None else f"has too few slots ({slots})"
        return f"Its task {task} cannot start: the pool {pool!r} {lack}. See Admin > Pools."
    earlier_run, failed = row.failed_before or ("", [])
    for task in sorted(outline.depends_on_past.intersection(failed)) if outline.catches_up else ():
        if run.states([task]) == {"none"}:
            return f"Its task {task} has depends_on_past, and failed in the earlier run {earlier_run}."
    return ""


def _with_outcome(outline: DagOutline, run: Run) -> Run:
    run = run.with_late_failure(outline.leaves)
    skipped = run.state == "success" and not run.has_marks and run.states(outline.leaves) == {"skipped"}
    return replace(run, state="skipped") if skipped else run
