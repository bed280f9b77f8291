"""Runs a twin afresh for some periods, and waits for it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from stackctl.api import Api
from stackctl.dags import dag_path
from stackctl.errors import Problem
from stackctl.runs import run_path, task_instances

POLL_SECONDS = 0.5
PROGRESS_SECONDS = 30
ACTIVE = ["queued", "running"]
ACTIVE_TASKS = ["scheduled", "queued", "running", "deferred", "up_for_retry", "up_for_reschedule"]


class Runner:
    def __init__(self, api: Api, timeout: float) -> None:
        self.api, self.timeout = api, timeout
        self.deadline = time.monotonic() + timeout

    def run(self, dag_id: str, periods: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Return the finished run of each period."""
        path = dag_path(dag_id)
        self.api.patch(path, {"is_paused": False}, update_mask="is_paused")

        def active() -> list[dict[str, Any]]:
            return self.api.all(f"{path}/dagRuns", "dag_runs", state=ACTIVE)

        if others := active():
            print(f"  waiting for the run {others[0]['dag_run_id']}, which is under way already")
            self._wait(active)

        started: list[str] = []
        try:
            for period in periods:
                started.append(self._replace(dag_id, f"{path}/dagRuns", period["start"]))
            self._wait(lambda: [run for run in active() if run["dag_run_id"] in started])
        except (Problem, KeyboardInterrupt):
            with suppress(Problem):  # The first error is the one to tell.
                for run in active():
                    if run["dag_run_id"] in started:
                        self.api.patch(run_path(dag_id, run["dag_run_id"]), {"state": "failed"})
            raise
        return [self.api.get(run_path(dag_id, run_id)) for run_id in started]

    def _replace(self, dag_id: str, runs: str, start: str) -> str:
        """A date can have only one run, and a cleared one would keep its old tasks and their saved state."""
        for old in self.api.all(runs, "dag_runs", logical_date_gte=start, logical_date_lte=start):
            self.api.delete(run_path(dag_id, old["dag_run_id"]))
        return self.api.post(runs, {"logical_date": start})["dag_run_id"]

    def _wait(self, unfinished: Callable[[], list[dict[str, Any]]]) -> None:
        next_word = time.monotonic() + PROGRESS_SECONDS
        while runs := unfinished():
            if time.monotonic() > self.deadline:
                raise Problem(
                    f"Gave up after {self.timeout:g} s, while {runs[0]['dag_id']} was at: "
                    f"{self._busy_with(runs[0])}. Look at that in the UI, or raise --timeout."
                )
            if time.monotonic() > next_word:
                print(f"  still at: {self._busy_with(runs[0])}")
                next_word += PROGRESS_SECONDS
            time.sleep(POLL_SECONDS)

    def _busy_with(self, run: dict[str, Any]) -> str:
        tasks = task_instances(self.api, run["dag_id"], run["dag_run_id"], state=ACTIVE_TASKS)
        return ", ".join(f"{task['task_id']} ({task['state']})" for task in tasks[:3]) or run["state"]
