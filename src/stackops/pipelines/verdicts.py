"""A link's verdict on the upstream runs that it waits for."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from stackkit.links.link import Verdict
from stackkit.periods import Period
from stackops.pipelines.history import Run
from stackops.pipelines.shapes import Shape

TASK_VERDICTS = {
    "success": Verdict.PASSED,
    "skipped": Verdict.SKIPPED,
    "failed": Verdict.FAILED,
    "upstream_failed": Verdict.FAILED,
}


@dataclass(frozen=True)
class Look:
    verdict: Verdict
    message: str
    periods: tuple[Period, ...] = ()
    settled: bool = False  # Every part has ended. A verdict of "failed" does not wait for that.
    fingerprint: str = ""  # Differs once any part has run again. Empty until settled.
    recorded: bool = False  # The keeper has seen each of these runs end.


def judge(upstream: Shape, tasks: Collection[str], runs: Mapping[Period, Run | None]) -> Look:
    """Fail if any part failed, skip if all were skipped, and otherwise pass once all have ended."""
    cadence = upstream.periods()
    parts: list[tuple[Verdict, str, str]] = []
    seen = []
    for period, run in runs.items():
        name = f"{upstream.dag_id} {cadence.label(period)}"
        if run is None:
            parts.append((Verdict.WAITING, name, "has no run"))
        elif not tasks:
            outcome = run.outcome(upstream.leaves)
            parts.append((TASK_VERDICTS.get(outcome, Verdict.WAITING), name, _said(outcome)))
            seen.append((run.run_id, run.state, run.ended_at.timestamp()))
        else:
            parts += [part for task in sorted(tasks) for part in _task_parts(run, task, f"{task} in {name}")]
            seen.append((run.run_id, str([run.tasks.get(task) for task in sorted(tasks)]), 0))
    verdicts = {verdict for verdict, _, _ in parts}
    order = (Verdict.FAILED, Verdict.WAITING, Verdict.PASSED)
    verdict = next((each for each in order if each in verdicts), Verdict.SKIPPED)
    named = [f"{name} {said}" for each, name, said in parts if each == verdict] or ["the task group is empty"]
    message = named[0] + (f" (and {len(named) - 1} more)" if len(named) > 1 else "") + "."
    settled = Verdict.WAITING not in verdicts and not any(run and run.cancelled for run in runs.values())
    return Look(
        verdict,
        f"Waiting: {message}" if verdict == Verdict.WAITING else message,
        tuple(runs),
        settled=settled,
        fingerprint=hashlib.sha256(repr(seen).encode()).hexdigest() if settled else "",
        recorded=all(run and run.recorded for run in runs.values()),
    )


def _task_parts(run: Run, task: str, name: str) -> list[tuple[Verdict, str, str]]:
    parts = []
    for state in sorted(run.states([task])) or ["none"]:
        verdict = TASK_VERDICTS.get(state, Verdict.WAITING)
        if run.finished and verdict == Verdict.WAITING:
            parts.append((Verdict.FAILED, name, "did not run"))
        elif run.state == "failed" and verdict == Verdict.SKIPPED and not _any_task_failed(run):
            # Airflow skips what is left of a run that timed out or was marked failed.
            parts.append((Verdict.FAILED, name, "was cut short"))
        else:
            parts.append((verdict, name, _said(state)))
    return parts


def _any_task_failed(run: Run) -> bool:
    return "failed" in run.states(run.tasks)


def _said(state: str) -> str:
    words = {"success": "succeeded", "skipped": "was skipped", "none": "has not started"}
    return "failed" if "failed" in state else words.get(state, f"is {state.replace('_', ' ')}")
