"""What a backfill prints: the plan, the progress and the result."""

import shutil
import time
from collections import Counter
from datetime import timedelta
from itertools import groupby
from typing import Any, TextIO

from stackctl import runs
from stackctl.backfill.job import Backfill, Dag, Period, stretches

# A day with several runs shows the first of these that any of them is in.
MARKS = {
    "failed": "X",
    "running": ">",
    "waiting": "w",
    "stale": "~",
    "queued": ".",
    "success": "#",
    "skipped": "-",
}


def plan(job: Backfill) -> dict[str, Any]:
    return {
        "dags": [
            {
                "dag_id": dag["dag_id"],
                "periods": len(dag["periods"]),
                "to_run": [each["label"] for each in job.to_run[dag["dag_id"]]],
            }
            for dag in job.dags
        ]
    }


def plan_text(job: Backfill) -> str:
    return "\n".join(_plan_line(dag, job.to_run[dag["dag_id"]]) for dag in job.dags)


def _plan_line(dag: Dag, to_run: list[Period]) -> str:
    ranges = [
        each[0]["label"] + (f" to {each[-1]['label']}" if len(each) > 1 else "")
        for each in stretches(to_run, rerun=True)
    ]
    listed = f": {', '.join(ranges)}" if ranges else " (--rerun takes finished days too)"
    return f"{dag['dag_id']}: {len(to_run)} of {len(dag['periods'])} to run{listed}"


class Progress:
    """A block that is drawn again on a terminal, and a line for each change anywhere else."""

    def __init__(self, output: TextIO) -> None:
        self.output = output
        self.began = time.monotonic()
        self.pending_at_first = 0
        self.drawn = 0
        self.said = ""
        self.last: dict[tuple[str, str], str] = {}

    def say(self, text: str, once: bool = False) -> None:
        if not (once and text == self.said):
            print(text, file=self.output)
            self.said, self.drawn = text, 0

    def show(self, job: Backfill) -> None:
        cells = [(dag, each, _shown(job, dag, each)) for dag in job.dags for each in dag["periods"]]
        pending = sum(job.is_pending(dag, each) for dag, each, _ in cells)
        self.pending_at_first = max(self.pending_at_first, pending)
        total = f"{len(cells) - pending}/{len(cells)} ended{self._estimate(pending)}"
        if self.output.isatty():
            self._draw([line for dag in job.dags for line in _block(job, dag)] + [total])
            return
        for dag, period, state in cells:
            now = state + (f": {_reason(period)}" if state == "waiting" and period["reason"] else "")
            if self.last.setdefault((dag["dag_id"], period["start"]), "" if state == "waiting" else now) != now:
                self.last[dag["dag_id"], period["start"]] = now
                self.say(f"{dag['dag_id']} {period['label']} {now} [{total}]")

    def _estimate(self, pending: int) -> str:
        if not 0 < pending < self.pending_at_first:
            return ""
        seconds = (time.monotonic() - self.began) * pending / (self.pending_at_first - pending)
        return f", about {timedelta(seconds=round(seconds))} left"

    def _draw(self, lines: list[str]) -> None:
        width = shutil.get_terminal_size().columns - 1
        rows = [line[start : start + width] for line in lines for start in range(0, len(line), width)]
        print((f"\x1b[{self.drawn}F\x1b[J" if self.drawn else "") + "\n".join(rows), file=self.output)
        self.drawn = len(rows)


def _shown(job: Backfill, dag: Dag, period: Period) -> str:
    return "queued" if period["start"] in job.unsent[dag["dag_id"]] else "stale" if period["stale"] else period["state"]


def _reason(period: Period) -> str:
    reason = period["reason"].removeprefix("Waiting: ")
    return reason + (" Backfill that too, or use --upstream." if "has no run" in reason else "")


def _block(job: Backfill, dag: Dag) -> list[str]:
    days = [
        [_shown(job, dag, each) for each in group] for _, group in groupby(dag["periods"], lambda each: each["day"])
    ]
    strip = "".join(next(mark for state, mark in MARKS.items() if state in day) for day in days)
    counts = Counter(state for day in days for state in day)
    legend = ", ".join(f"{MARKS[state]} {counts[state]} {state}" for state in MARKS if counts[state])
    reasons = [f"  {each['label']} waits: {_reason(each)}" for each in dag["periods"] if each["reason"]]
    return [
        f"{dag['dag_id']}: {legend}",
        f"  {dag['periods'][0]['day']} {strip} {dag['periods'][-1]['day']}",
        *reasons[:1],
    ]


def result(job: Backfill) -> dict[str, Any]:
    failures = [
        {
            "dag_id": dag["dag_id"],
            "day": each["day"],
            "period": each["label"],
            "tasks": _failed_tasks(job, dag, each),
        }
        for dag in job.dags
        for each in dag["periods"]
        if each["state"] == "failed"
    ]
    dags = [
        {"dag_id": dag["dag_id"], "periods": {each["label"]: each["state"] for each in dag["periods"]}}
        for dag in job.dags
    ]
    return {"ok": not failures, "dags": dags, "failures": failures}


def _failed_tasks(job: Backfill, dag: Dag, period: Period) -> list[dict[str, Any]]:
    run = job.api, dag["dag_id"], period["run_id"]
    failed = runs.task_instances(*run, state="failed") if period["run_id"] else []
    return [{"task_id": task["task_id"], "error": runs.last_error_lines(*run, task)} for task in failed[:5]]


def result_text(outcome: dict[str, Any]) -> str:
    lines = []
    for failure in outcome["failures"]:
        where = f"FAILED {failure['dag_id']} {failure['period']}"
        for task in failure["tasks"]:
            lines += [f"{where}, task {task['task_id']}", *(f"    {line}" for line in task["error"])]
        if not failure["tasks"]:
            lines.append(f"{where}: no task failed; the run was cancelled, marked failed, or timed out")
    for dag in outcome["dags"]:
        counts = Counter(dag["periods"].values())
        lines.append(f"{dag['dag_id']}: " + ", ".join(f"{count} {state}" for state, count in counts.items()))
    return "\n".join(lines)
