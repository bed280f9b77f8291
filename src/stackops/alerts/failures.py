"""Failed runs. Those with one cause share an alert, and a run that only waited for a failed one adds none."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.alerts.listener import ERROR_KEY
from stackops.airflow_compat import alerts as airflow
from stackops.airflow_compat.alerts import RunRow, TaskRow
from stackops.alerts import store
from stackops.alerts.dags import BACKFILL, Dags
from stackops.alerts.store import Alert, Kind
from stackops.alerts.urls import dag_url, log_url, run_url
from stackops.pipelines.requests import KEEPER

SAME_OUTBREAK = timedelta(minutes=10)  # Failures that are alike, and no further apart than this, have one cause.
# How long a message waits for the runs that are still under way, so that it can sum them up.
WAIT_FOR_BACKFILL, WAIT_FOR_OTHERS = timedelta(minutes=30), timedelta(minutes=1)
WAIT_FOR_UPSTREAM = timedelta(minutes=30)
TASKS_SHOWN, PERIODS_SHOWN = 5, 10
NO_ERROR = "none reported: the task was killed, lost its worker, never started, or was marked as failed"
NO_TASK = "No task failed. The run took longer than its dagrun_timeout, or its remaining tasks could never start."

RECORD = text("""
    INSERT INTO stackkit.reported_runs VALUES (:dag_id, :run_id, :ended_at, :alert_id, :cause, :tasks)
    ON CONFLICT (dag_id, run_id) DO UPDATE
    SET ended_at = :ended_at, alert_id = :alert_id, cause = :cause, tasks = :tasks
""")
HOLD = text("UPDATE stackkit.alerts SET release_at = raised_at + :wait WHERE id = :id")


@dataclass(frozen=True)
class Failure:
    run: RunRow
    alert_id: int | None
    cause: str | None
    tasks: list[TaskRow]

    @property
    def ended_at(self) -> datetime:
        assert self.run.ended_at
        return self.run.ended_at

    @property
    def in_backfill(self) -> bool:
        return (self.cause or "").startswith(BACKFILL)


def find(session: Session, dags: Dags, now: datetime) -> None:
    keys = {row.id: row.key for row in store.open_of(session, Kind.FAILED)}
    known = _still_open(session, dags)
    store.resolve(session, keys.keys() - {each.alert_id for each in known})
    unfinished, new = airflow.unfinished_runs(session), airflow.unreported_failures(session)
    grown = set()
    for run in list(new):
        tasks = [task for task in airflow.tasks_of(session, run, ERROR_KEY) if task.state == "failed"]
        failure = Failure(run, None, None, tasks)
        if dags.is_silent(run.dag_id) or airflow.was_marked_failed(session, run):
            pass
        elif upstream := _failed_upstream(dags, failure, known):
            failure = Failure(run, upstream.alert_id, None, tasks)
        elif now - failure.ended_at < WAIT_FOR_UPSTREAM and _upstream_is_failing(
            session, dags, failure, [*new, *unfinished]
        ):
            continue  # Once that run has ended, it is the cause.
        else:
            cause = dags.backfill_of(run) or _fingerprint(run, tasks)
            alert_id = next((each.alert_id for each in reversed(known) if _joins(failure, cause, each)), None)
            if alert_id is None and (alert_id := _same_as_before(session, failure)):
                keys[alert_id] = store.reopen(session, alert_id)
            if alert_id is None:
                key = f"{run.dag_id}/{run.run_id}/{failure.ended_at.isoformat()}"
                alert_id = store.raise_alert(session, _alert(dags, key, [failure]))
                keys[alert_id] = key
            else:
                grown.add(alert_id)
            failure = Failure(run, alert_id, cause, tasks)
        session.execute(RECORD, vars(run) | vars(failure) | {"tasks": json.dumps(tasks)})
        new.remove(run)
        if failure.alert_id:
            known.append(failure)
    held = store.unreleased(session)
    for alert_id in {each.alert_id for each in known if each.alert_id}:
        causes = [each for each in known if each.alert_id == alert_id and each.cause]
        if alert_id in grown:
            store.raise_alert(session, _alert(dags, keys[alert_id], causes))
        if alert_id in held:
            session.execute(HOLD, {"id": alert_id, "wait": _wait(dags, causes[0], [*unfinished, *new])})


def _fingerprint(run: RunRow, tasks: list[TaskRow]) -> str:
    alike = sorted({(task.task_id, _without_numbers(task.error)) for task in tasks})
    return hashlib.sha256(json.dumps([run.dag_id, alike]).encode()).hexdigest()


def _without_numbers(error: str) -> str:
    return re.sub(r"\d+", "0", error)


def _still_open(session: Session, dags: Dags) -> list[Failure]:
    """The runs of each alert that still has a cause."""
    known = [Failure(*row) for row in airflow.reported_failures(session)]
    causes = [each for each in known if each.cause]
    # The days that succeed in between do not end a plain DAG's backfill.
    over = dags.made_up_for([each.run for each in causes if not each.in_backfill])
    standing = {each.alert_id for each in causes if each.run not in over}
    return [each for each in known if each.alert_id in standing]


def _failed_upstream(dags: Dags, failure: Failure, known: list[Failure]) -> Failure | None:
    """A reported run that explains this one, if each of its failed tasks is a link to such a run."""
    found = None
    for task in failure.tasks:
        link = dags.link(failure.run.dag_id, task.task_id)
        found = next((each for each in known if link and dags.reads(failure.run, link, each.run)), None)
        if found is None:
            return None
    return found


def _upstream_is_failing(session: Session, dags: Dags, failure: Failure, others: list[RunRow]) -> bool:
    """A link to single tasks fails before their run does."""
    links = [dags.link(failure.run.dag_id, task.task_id) for task in failure.tasks]
    return all(links) and any(
        other.state == "failed" or any(task.state == "failed" for task in airflow.tasks_of(session, other))
        for other in others
        if other != failure.run and any(link and dags.reads(failure.run, link, other) for link in links)
    )


def _same_as_before(session: Session, failure: Failure) -> int | None:
    """The alert that this run has had already, if the keeper tried it again unasked and nothing is new."""
    before = airflow.failure_before_retry(session, failure.run, KEEPER)
    same = before and _fingerprint(failure.run, before[1]) == _fingerprint(failure.run, failure.tasks)
    return before[0] if before and same else None


def _joins(failure: Failure, cause: str, earlier: Failure) -> bool:
    soon = failure.ended_at - earlier.ended_at < SAME_OUTBREAK
    return cause == earlier.cause and (soon or earlier.in_backfill)


def _wait(dags: Dags, failure: Failure, under_way: list[RunRow]) -> timedelta:
    others = [other for other in under_way if other.dag_id == failure.run.dag_id]
    if failure.in_backfill:
        return WAIT_FOR_BACKFILL if dags.backfill_goes_on(failure.run, others) else timedelta()
    return WAIT_FOR_OTHERS if others else timedelta()


def _alert(dags: Dags, key: str, failures: list[Failure]) -> Alert:
    failures = sorted(failures, key=lambda each: each.run.logical_date or each.run.run_after)
    first, dag_id = failures[0], failures[0].run.dag_id
    labels = [dags.label(dag_id, each.run.logical_date, each.run.run_after) for each in failures]
    if len(failures) == 1:
        subject = f"{dag_id} failed for {labels[0]}" + (f" in {first.tasks[0].name}" if first.tasks else "")
        lines = [f"DAG: {dag_id}", f"Day: {labels[0]}", f"Run: {run_url(dag_id, first.run.run_id)}"]
    else:
        among = " of a backfill" if first.in_backfill else ""
        subject = f"{dag_id} failed in {len(failures)} runs{among}, from {labels[0]} to {labels[-1]}"
        more = f" and {len(labels) - PERIODS_SHOWN} more" if len(labels) > PERIODS_SHOWN else ""
        lines = [f"DAG: {dag_id}", f"Days: {', '.join(labels[:PERIODS_SHOWN])}{more}", f"Runs: {dag_url(dag_id)}/runs"]
    lines += dags.holds_up(dag_id)
    if not all(each.tasks for each in failures):
        lines.append(NO_TASK)

    examples: dict[tuple[str, str], tuple[RunRow, TaskRow]] = {}
    for failure in failures:
        for task in failure.tasks:
            examples.setdefault((task.task_id, _without_numbers(task.error)), (failure.run, task))
    for run, task in list(examples.values())[:TASKS_SHOWN]:
        link = log_url(dag_id, run.run_id, task.task_id, task.map_index)
        lines += ["", f"Task: {task.name}", f"Error: {task.error or NO_ERROR}", f"Log: {link}"]
    if (count := sum(len(each.tasks) for each in failures)) > min(len(examples), TASKS_SHOWN):
        lines += ["", f"{count} tasks failed in all."]
    return Alert(Kind.FAILED, key, subject, "\n".join(lines), dag_id)
