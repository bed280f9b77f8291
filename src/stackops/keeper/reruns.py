"""Records what has run, and starts what must run. Nothing else in the stack clears or creates a run."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import text

from stackkit.periods import Period
from stackops.airflow_compat import run_control, run_history, stored_dags
from stackops.keeper.isolation import each_dag
from stackops.pipelines import notes, requests, starting
from stackops.pipelines.records import Run, Why
from stackops.pipelines.states import PeriodState
from stackops.pipelines.view import View

log = logging.getLogger(__name__)

RETRY_SECONDS = 60
ONE_WRITER = text("SELECT pg_advisory_xact_lock(hashtext('stackkit.periods'))")
DAG_TABLES = ("periods", "link_looks", "requests", "plans", "held_files", "dag_problems", "file_versions")
CODE_TABLES = ("judged_dags", "code_versions", "harmless_changes")
LOOKED = text("SELECT DISTINCT dag_id, run_id FROM stackkit.link_looks")
FORGET_LOOKS = text("DELETE FROM stackkit.link_looks WHERE dag_id = :dag_id AND run_id = :run_id")
FORGET_PLANS = text("DELETE FROM stackkit.plans WHERE outcome IS NOT NULL AND created_at < now() - interval '90 days'")
FORGET_REQUESTS = text("DELETE FROM stackkit.requests WHERE plan_id IS NULL AND started_at IS NOT NULL")


def keep_up(view: View) -> bool:
    """One round. Returns whether re-runs are pending or under way, so that the next should come soon."""
    with _as_only_writer(view):
        view.changes.save()
        answered = requests.close_those_run_by_others(view)
        view.session.commit()
        ready: dict[str, list[Period]] = defaultdict(list)
        under_way: dict[str, dict[Period, PeriodState]] = defaultdict(dict)
        for dag_id, period in view.store.where("ready ORDER BY period_key"):
            if dag_id in view.changes.among and (dag_id, period) not in answered:
                ready[dag_id].append(period)
        for dag_id, period in view.store.where("under_way"):
            under_way[dag_id][period] = view.tracker.row(dag_id, period).state
        ours = [(name, each) for name in under_way for each in under_way[name] if _was_restarted(view, name, each)]
        working = sum(
            under_way[name][period].state == "running" or _is_queued(view, name, period) for name, period in ours
        )
        started = _start_ready(view, ready, under_way, starting.MOST_AT_ONCE - working)
        for dag_id, states in under_way.items():
            _free_slot(view, dag_id, states)
        return bool(started or working or answered or view.changes.postponed)


def before_clean_up(view: View) -> None:
    """Nothing may be cleaned that is not on record. Also drops what we keep of deleted DAGs and runs."""
    while not _record(view := View(view.session)):
        pass
    with _as_only_writer(view):
        session, dag_ids = view.session, stored_dags.all_dag_ids(view.session)
        for table in (*DAG_TABLES, *CODE_TABLES):
            session.execute(text(f"DELETE FROM stackkit.{table} WHERE dag_id <> ALL(:dag_ids)"), {"dag_ids": dag_ids})
        looked = {(row.dag_id, row.run_id) for row in session.execute(LOOKED)}
        for dag_id, run_id in looked - run_history.existing_runs(session, looked):
            session.execute(FORGET_LOOKS, {"dag_id": dag_id, "run_id": run_id})
        session.execute(FORGET_PLANS)
        session.execute(FORGET_REQUESTS)
        session.commit()


def _record(view: View) -> bool:
    """Returns whether that was all."""
    with _as_only_writer(view):
        view.changes.save()
        view.session.commit()
    return not view.changes.postponed


@contextmanager
def _as_only_writer(view: View) -> Iterator[None]:
    # On a connection of its own, since the session commits several times meanwhile.
    with view.session.get_bind().engine.begin() as connection:
        connection.execute(ONE_WRITER)
        yield


def _was_restarted(view: View, dag_id: str, period: Period) -> bool:
    run = view.run(dag_id, period)
    return bool(run and run.restarted) and not view.entry(dag_id).stopped


def _is_queued(view: View, dag_id: str, period: Period) -> bool:
    """And about to start. One that is stuck behind a waiting run must not use up the room of other DAGs."""
    run = view.run(dag_id, period)
    return bool(run and run.state == "queued" and time.time() - run.queued < RETRY_SECONDS)


def _start_ready(
    view: View, ready: dict[str, list[Period]], under_way: dict[str, dict[Period, PeriodState]], budget: int
) -> int:
    failed, started = notes.problems_about(view, requests.STARTING), 0
    for dag_id in failed.keys() - ready.keys():
        notes.set_problem(view, dag_id, requests.STARTING, None)
    # Downstream first: a long backfill upstream must not keep all its readers waiting to its end.
    for dag_id in sorted(ready, key=view.graph.depth, reverse=True):
        entry = view.entry(dag_id)
        if entry.stopped or time.time() - failed.get(dag_id, ("", 0))[1] < RETRY_SECONDS:
            continue
        busy = list(under_way.get(dag_id, {}).values())
        room = starting.room(entry.max_active_runs, busy, entry.next_run_at, datetime.now(UTC))
        for period in ready[dag_id][: max(0, min(room, budget - started))]:
            if not view.tracker.row(dag_id, period).state.ready:
                continue  # One that it reads has just been started.
            with each_dag(view, dag_id, requests.STARTING):
                started += _start(view, dag_id, period)
            if dag_id in notes.problems_about(view, requests.STARTING):
                # After a rollback the view may not match the database. The next round passes this DAG over.
                return started + 1
    return started


def _start(view: View, dag_id: str, period: Period) -> bool:
    """Clear the period's run, or create one. Returns False, having done nothing, if someone else was first."""
    session, outline, cadence = view.session, view.entry(dag_id).outline, view.cadence(dag_id)
    record, state = view.tracker.row(dag_id, period)
    last = record.finished
    # After a run that was too early, the scheduler may be about to create the proper one. That one is meant.
    run_id = last.run_id if last and not last.too_early else None
    if not run_control.lock_dag(session, dag_id):
        return False
    existing = run_control.lock_run(session, dag_id, period.logical_date, run_id)
    if existing and existing.state not in ("success", "failed"):
        return False
    asked = requests.take(view, dag_id, period)
    if record.requested and not asked:
        return False  # Cancelled just now.
    why = _why(asked, state)
    # Also if someone has cleared it, and it has ended again, since this round began.
    unseen = existing and last and run_history.attempt(session, dag_id, existing.run_id) != last.attempt
    # A conf is for one run. But where nothing is scheduled, it is all that says what a run is for.
    conf: dict[str, Any] | None = next(
        (each.conf for each in reversed(asked) if each.conf), {} if outline.scheduled else None
    )
    restarted = time.time()
    if existing:
        run_control.clear_run(session, dag_id, run_id := existing.run_id, conf)
        if outline.business_days:  # It may date from another schedule.
            run_control.set_data_interval(session, dag_id, run_id, cadence.data_interval(period))
    else:
        run_id = run_control.create_run(
            session,
            dag_id,
            logical_date=period.logical_date,
            data_interval=cadence.data_interval(period),
            run_after=min(cadence.due(period), datetime.now(UTC)),
            backfill=outline.scheduled,
            conf=conf,
            who=why.who,
        )
    run_control.give_way(session, dag_id, run_id)
    run_control.note_in_audit_log(session, dag_id, run_id, why.who, why.reason)
    active = Run(run_id, "queued", restarted, restarted=restarted, attempt=run_history.attempt(session, dag_id, run_id))
    by_person = bool(unseen) or any(each.ordered_dag for each in asked)
    view.tracker.restart((dag_id, period), active, why, by_person=by_person)
    view.changes.save_periods()
    log.info("Running %s %s: %s", dag_id, cadence.label(period), why.reason)
    return True


def _why(asked: list[Any], state: PeriodState) -> Why:
    if not asked:
        return Why(state.reason, requests.KEEPER, state.mentions)
    last = max(asked, key=lambda each: (each.ordered_dag is not None, each.id))  # A person's, if there is one.
    return Why(last.reason, last.who, (last.ordered_dag,) if last.ordered_dag else ())


def _free_slot(view: View, dag_id: str, under_way: dict[Period, PeriodState]) -> None:
    """With depends_on_past or a link to itself, a later run can hold the slot that the earlier one needs."""
    if swap := starting.slot_to_pass(dag_id, under_way, lambda *place: view.tracker.row(*place).state):
        holder, waiter = (view.run(dag_id, period) for period in swap)
        assert holder and waiter
        with each_dag(view, dag_id, "freeing a slot"):
            if run_control.pass_slot(
                view.session, dag_id, view.entry(dag_id).max_active_runs, holder.run_id, waiter.run_id
            ):
                log.info("In %s, %s gave its slot to %s.", dag_id, holder.run_id, waiter.run_id)
