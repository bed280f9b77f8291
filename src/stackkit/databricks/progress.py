"""What a task knows of its Databricks run from one try to the next. XComs do not last that long."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from airflow.sdk import Context

from stackkit.databricks.runs import Watch

KEY, FAILURES_KEY = "databricks", "databricks_failures"
RETENTION = timedelta(days=90)  # Longer than Databricks keeps a run.


def round_of(context: Context) -> str:
    """The same in every retry of a task, and different after a Clear, which raises `max_tries`."""
    return f"{context['ti'].max_tries}/{context['task'].retries}"


@dataclass
class Progress:
    workspace: str  # Run ids mean nothing on another workspace.
    round: str
    token: str = ""  # Saved before the run is asked for, so that asking again finds the same run.
    watch: Watch | None = None
    seen: int | None = None  # The attempt that the task last waited for.
    repaired: bool = False
    launched: int | None = None  # In a group: the run of `launch`. `watch` may have moved on to a new one.

    @classmethod
    def load(cls, context: Context, workspace: str) -> Progress | None:
        saved: Any = context["task_state_store"].get(KEY)
        if not saved or saved["workspace"] != workspace:
            return None
        return cls(**{**saved, "watch": saved["watch"] and Watch(**saved["watch"])})

    def save(self, context: Context) -> None:
        context["task_state_store"].set(KEY, asdict(self), retention=RETENTION)


def count_failure(context: Context, run_id: int) -> int:
    """Notes that a run or an attempt failed. Returns how many have since the task was last cleared."""
    saved: Any = context["task_state_store"].get(FAILURES_KEY) or {}
    failed = sorted({*saved.get(round_of(context), []), run_id})
    context["task_state_store"].set(FAILURES_KEY, {round_of(context): failed}, retention=RETENTION)
    return len(failed)
