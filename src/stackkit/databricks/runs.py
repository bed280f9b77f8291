"""Reads a Databricks run, as runs/get returns it, from the point of view of one Airflow task."""

from dataclasses import dataclass
from typing import Any

Run = dict[str, Any]

_NEVER_RAN = ("UPSTREAM_FAILED", "UPSTREAM_CANCELED", "EXCLUDED")


def has_ended(run: Run) -> bool:
    return run["state"]["life_cycle_state"] in ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")


def result_of(run: Run) -> str:
    return run["state"].get("result_state") or run["state"]["life_cycle_state"]


def has_failed(run: Run) -> bool:
    return has_ended(run) and result_of(run) != "SUCCESS"


def never_ran(attempt: Run) -> bool:
    return result_of(attempt) in _NEVER_RAN


def latest_attempts(run: Run) -> dict[str, Run]:
    """By task key. Every repair and every retry by Databricks adds an attempt, in no given order."""
    attempts = sorted(run.get("tasks", []), key=lambda t: (t.get("attempt_number", 0), t.get("start_time", 0)))
    return {attempt["task_key"]: attempt for attempt in attempts}


@dataclass
class Watch:
    """What an Airflow task waits for: a whole run, or with `task_key` one task of it."""

    run_id: int
    task_key: str | None = None
    spent: int | None = None  # An attempt that does not count any more: it must be repaired.
    retried_by_databricks: bool = False
    deadline: float | None = None  # Epoch seconds.

    def subject(self, run: Run) -> Run:
        """The task's latest attempt. The run stands in for a task it does not list yet."""
        return latest_attempts(run).get(self.task_key or "", run)

    def needs_repair(self, run: Run) -> bool:
        return self.subject(run)["run_id"] == self.spent

    def is_waiting(self, run: Run) -> bool:
        subject = self.subject(run)
        if self.needs_repair(run) or (self.retried_by_databricks and has_failed(subject)):
            return not has_ended(run)
        return not has_ended(subject)
