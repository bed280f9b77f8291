"""The alert for a failed run.

It is the DAG's callback, which runs once a run, also when a worker died. That happens in the DAG processor,
where no exception is at hand, so `stackkit.alerts.listener` leaves each task's error in an XCom.
"""

import logging
from collections.abc import Collection
from typing import NamedTuple

from airflow.sdk import Context

from stackkit.alerts import private
from stackkit.alerts.delivery import send
from stackkit.alerts.urls import log_url, run_url

log = logging.getLogger(__name__)

ERROR_KEY = "alert_error"
TASKS_SHOWN = 5
NO_ERROR = "none reported: the task was killed, lost its worker, never started, or was marked as failed"
REASONS = {
    "timed_out": "The run took longer than its dagrun_timeout.",
    "all_tasks_deadlocked": "None of the remaining tasks can ever start.",
}


class Failure(NamedTuple):
    task_id: str
    map_index: int
    error: str = NO_ERROR

    @property
    def name(self) -> str:
        return self.task_id if self.map_index < 0 else f"{self.task_id}[{self.map_index}]"


def alert_failure(context: Context) -> None:
    dag_id, run_id = context["dag"].dag_id, context["run_id"]
    day = _day(context)
    failures = _failures(context)

    lines = [f"DAG: {dag_id}", f"Day: {day or 'unknown'}", f"Run: {run_url(dag_id, run_id)}"]
    if reason := REASONS.get(context.get("reason") or ""):
        lines.append(reason)
    for failure in failures[:TASKS_SHOWN]:
        link = log_url(dag_id, run_id, failure.task_id, failure.map_index)
        lines += ["", f"Task: {failure.name}", f"Error: {failure.error}", f"Log: {link}"]
    if len(failures) > TASKS_SHOWN:
        lines += ["", f"{len(failures)} tasks failed in all."]

    where = f" in {failures[0].name}" if failures else ""
    send(f"{dag_id} failed for {day or run_id}{where}", "\n".join(lines))


def _day(context: Context) -> str | None:
    from stackkit.days import run_period
    from stackkit.periods import UnsupportedSchedule, cadence_of

    # Airflow leaves the run out of the context when it can blame no task.
    if "dag_run" not in context:
        return None
    try:
        return cadence_of(context["dag"].timetable).label(run_period(context))
    except UnsupportedSchedule:
        return context.get("ds")


def _failures(context: Context) -> list[Failure]:
    dag = context["dag"]
    try:
        states = private.task_states(dag.dag_id, context["run_id"])
        task_ids = set(dag.task_ids)
        failures = sorted(_instance(key, task_ids) for key, state in states.items() if state == "failed")
        return [_with_error(failure, context) for failure in failures[:TASKS_SHOWN]] + failures[TASKS_SHOWN:]
    except Exception:
        # An alert with less in it is better than none.
        log.exception("Could not look up which tasks failed.")
        if "ti" not in context:
            return []
        blamed = context["ti"]
        return [Failure(blamed.task_id, -1 if blamed.map_index is None else blamed.map_index, "see the log")]


def _instance(key: str, task_ids: Collection[str]) -> Failure:
    task_id, _, index = key.rpartition("_")
    if key not in task_ids and index.isdecimal():
        return Failure(task_id, int(index))
    return Failure(key, -1)


def _with_error(failure: Failure, context: Context) -> Failure:
    if "ti" not in context:
        return failure._replace(error="see the log")
    error = context["ti"].xcom_pull(task_ids=failure.task_id, key=ERROR_KEY, map_indexes=failure.map_index)
    return failure._replace(error=str(error)) if error else failure
