"""What keeps periods from being done without failing: an import error, a late or absent run, a dead source."""

import hashlib
import textwrap
from collections import defaultdict
from datetime import datetime, timedelta

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackops.airflow_compat import alerts as airflow
from stackops.airflow_compat.alerts import RunRow, TaskRow
from stackops.alerts import store
from stackops.alerts.dags import Dags
from stackops.alerts.store import Alert, Kind
from stackops.alerts.urls import dag_url, log_url, run_url

WHILE_EDITING, PASSING = timedelta(minutes=1), timedelta(minutes=5)
OVERDUE, WHILE_STARTING = timedelta(minutes=15), timedelta(minutes=5)
ABOUT_TO_BE_LATE = timedelta(minutes=2)  # The runs of linked DAGs are queued a moment apart, in any order.
AFTER_ITS_UPSTREAM = timedelta(hours=1)  # For a run that was late only because it waited.
NO_LONGER_SENT = timedelta(minutes=3)
LATE_TOGETHER = 600  # Seconds. A DAG's deadlines within one such span share an alert.
TASKS_SHOWN = 5
ACTIVE = ("scheduled", "queued", "running", "deferred", "up_for_retry", "up_for_reschedule", "awaiting_input")

PROBLEMS = text("SELECT dag_id, topic, reason FROM stackkit.dag_problems ORDER BY since")


def find(session: Session, dags: Dags, now: datetime) -> None:
    broken = [row for row in airflow.import_errors(session) if not dags.is_silent(row[0])]
    due = [
        (run, deadline, allowed)
        for run, deadline, allowed in airflow.deadlines(session, now + ABOUT_TO_BE_LATE)
        if not dags.is_silent(run.dag_id) and not dags.backfill_of(run)
    ]
    overdue = [row for row in airflow.overdue_dags(session, now - OVERDUE) if not dags.is_silent(row[0])]
    late = {run.dag_id for run, _, _ in due}
    stopped = {row[0] for row in (*broken, *overdue)} - late
    scheduler_is_down = any(row.key == "airflow-scheduler" for row in store.open_of(session, Kind.SERVICE))

    together = defaultdict(list)
    for run, deadline, allowed in due:
        if deadline <= now:
            together[f"{run.dag_id}/{deadline.timestamp() // LATE_TOGETHER:.0f}"].append((run, allowed))
    late_alerts = []
    for key, runs in together.items():
        active = {run: [task for task in airflow.tasks_of(session, run) if task.state in ACTIVE] for run, _ in runs}
        own = [run for run in active if not _only_waits(dags, run, active[run], [row[0] for row in due], stopped)]
        run = (own or list(active))[0]
        late_alerts.append(_late(dags, key, run, runs[0][1], active[run], len(runs), scheduler_is_down or not own))

    store.replace(session, Kind.IMPORT, _import_errors(dags, broken))
    store.replace(session, Kind.PROBLEM, _problems(session, dags))
    store.replace(session, Kind.LATE, late_alerts)
    store.replace(session, Kind.NO_RUN, [_no_run(dags, *row, scheduler_is_down or row[0] in late) for row in overdue])
    # Only once its sender has fallen silent, or each repetition would be a new alert.
    sent = [row for row in store.open_of(session, Kind.CONDITION) if now - row.seen_at > NO_LONGER_SENT]
    store.resolve(session, [row.id for row in sent if row.dag_id and not dags.is_switched_on(row.dag_id)])


def _import_errors(dags: Dags, broken: list[tuple[str, str, str]]) -> list[Alert]:
    """A helper that breaks ten files is one cause."""
    by_error = defaultdict(list)
    for dag_id, file, traceback in broken:
        by_error[_error_line(traceback)].append((dag_id, file))
    alerts = []
    for error, found in by_error.items():
        names, files = [dag_id for dag_id, _ in found], sorted({file for _, file in found})
        subject = f"{names[0]} no longer imports" if len(names) == 1 else f"{len(names)} DAGs no longer import"
        lines = [f"DAG: {', '.join(names)}", f"File: {', '.join(files)}", *dags.holds_up(*names), f"Error: {error}"]
        lines.append("No new run starts until that is put right. `scripts/stack check` shows the whole error.")
        key = hashlib.sha256(error.encode()).hexdigest()
        alerts.append(Alert(Kind.IMPORT, key, subject, "\n".join(lines), names[0], WHILE_EDITING))
    return alerts


def _problems(session: Session, dags: Dags) -> list[Alert]:
    """What the keeper's chores have noted, such as a source that cannot be watched. The same words are one cause."""
    found = [
        row for row in session.execute(PROBLEMS) if dags.is_switched_on(row.dag_id) and not dags.is_silent(row.dag_id)
    ]
    alerts = []
    for row in found:
        alike = [other for other in found if other.reason == row.reason]
        names = sorted({other.dag_id for other in alike})
        body = "\n".join([f"DAG: {', '.join(names)}", *dags.holds_up(*names), row.reason])
        subject = f"{', '.join(names)}: {textwrap.shorten(row.reason, 100, placeholder='...')}"
        key = f"{row.dag_id}/{row.topic}"
        alerts.append(Alert(Kind.PROBLEM, key, subject, body, row.dag_id, PASSING, explained=row is not alike[0]))
    return alerts


def _error_line(traceback: str) -> str:
    """The exception's first line: the one after the last of the indented frames."""
    lines = traceback.strip().splitlines() or [""]
    frame = max((number for number, line in enumerate(lines) if line.startswith('  File "')), default=0)
    return next((line for line in lines[frame:] if line[:1].strip()), "")[:1000].partition(", PID: ")[0]


def _only_waits(dags: Dags, run: RunRow, active: list[TaskRow], late: list[RunRow], stopped: set[str]) -> bool:
    """Whether each of its tasks waits for something that has an alert."""
    links = [dags.link(run.dag_id, task.task_id) for task in active]
    return bool(links) and all(
        link and (link.upstream in stopped or any(dags.reads(run, link, other) for other in late)) for link in links
    )


def _late(
    dags: Dags, key: str, run: RunRow, allowed: timedelta | None, active: list[TaskRow], count: int, explained: bool
) -> Alert:
    dag_id, day = run.dag_id, dags.label(run.dag_id, run.logical_date, run.run_after)
    lines = [f"DAG: {dag_id}", f"Day: {day}", f"Run: {run_url(dag_id, run.run_id)}", *dags.holds_up(dag_id)]
    when = f"{allowed} (h:mm:ss) after it was queued" if allowed else "by its deadline"
    lines.append(f"The run has not finished {when}. It carries on.")
    if run.state == "queued":
        lines.append("It has not even started: the DAG is paused, or earlier runs fill max_active_runs.")
    for task in active[:TASKS_SHOWN]:
        link = log_url(dag_id, run.run_id, task.task_id, task.map_index)
        lines += ["", f"Task: {task.name} ({task.state})", f"Log: {link}"]
    subject = f"{dag_id} missed its deadline for {day}" + (f", and for {count - 1} more" if count > 1 else "")
    patience = AFTER_ITS_UPSTREAM if explained else timedelta()
    return Alert(Kind.LATE, key, subject, "\n".join(lines), dag_id, patience, explained)


def _no_run(dags: Dags, dag_id: str, logical_date: datetime | None, due: datetime, explained: bool) -> Alert:
    day = dags.label(dag_id, logical_date, due)
    lines = [
        f"DAG: {dag_id}",
        f"Day: {day}",
        f"Runs: {dag_url(dag_id)}/runs",
        *dags.holds_up(dag_id),
        f"The run was due at {due:%Y-%m-%d %H:%M %Z}. Either earlier runs fill max_active_runs, or the scheduler "
        "cannot make it: see `docker compose logs airflow-scheduler`.",
    ]
    subject = f"{dag_id} has no run for {day}"
    return Alert(Kind.NO_RUN, dag_id, subject, "\n".join(lines), dag_id, WHILE_STARTING, explained)
