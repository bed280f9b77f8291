"""A note of each run that a task waits for, by which the keeper cancels it if the task ends first.

A task that is marked failed while it is queued, or while no triggerer has it, runs no code that could cancel.
"""

from dataclasses import dataclass, field

from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.runs import Watch, has_ended

KEY = "databricks_open_run"
ENDED = {"success", "failed", "skipped", "upstream_failed", "removed"}


@dataclass(frozen=True)
class OpenRun:
    conn_id: str
    workspace: str
    run_id: int
    task_key: str | None
    map_index: int
    members: list[str] = field(default_factory=list)  # The tasks that wait in place of a group's `launch`.

    def cancel(self, hook: WorkspaceHook) -> int | None:
        """Returns the id of what was cancelled, if it was still going."""
        run = hook.find_run(self.run_id) if hook.address == self.workspace else None
        subject = run and Watch(self.run_id, self.task_key).subject(run)
        if not subject or has_ended(subject):
            return None
        hook.cancel_run(subject["run_id"])
        return subject["run_id"]
