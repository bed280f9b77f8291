"""What a twin's finished run showed: one result for its tasks, and one for each check."""

from dataclasses import dataclass, replace
from enum import Enum
from textwrap import indent
from typing import Any

from stackctl.api import Api, ApiError
from stackctl.runs import last_error_lines, task_instances

CHECKS, VERDICT = "twin_checks.", "twin_verdict"


class Outcome(Enum):
    PASSED = "PASS"
    FAILED = "FAIL"
    NOT_RUN = "----"


@dataclass(frozen=True)
class Result:
    dag_id: str
    name: str
    outcome: Outcome
    detail: str = ""
    seconds: float = 0

    def __str__(self) -> str:
        return f"  {self.outcome.value}  {self.name}\n{indent(self.detail, ' ' * 8)}".rstrip()


def results_of(api: Api, run: dict[str, Any], label: str = "") -> list[Result]:
    """All have passed only if the run is green and its verdict task says so too."""
    tasks = [task for task in task_instances(api, run["dag_id"], run["dag_run_id"]) if task["state"] != "removed"]
    tasks.sort(key=lambda task: (task["task_id"], task["map_index"]))
    checks = [task for task in tasks if task["task_id"].startswith(CHECKS)]
    verdict = next((task for task in tasks if task["task_id"] == VERDICT), None)
    work = [task for task in tasks if task is not verdict and task not in checks]

    faults = [f"{_name(task)}: {_error(api, run, task)}" for task in work if task["state"] == "failed"]
    results = [_check_result(api, run, check) for check in checks]
    is_green = run["state"] == "success" and verdict and verdict["state"] == "success"
    if not (is_green or faults or any(result.outcome is Outcome.FAILED for result in results)):
        # As when the run timed out, was failed by hand, or had no tasks.
        reason = _error(api, run, verdict) if verdict and verdict["state"] == "failed" else ""
        faults = [reason or f"The run {run['dag_run_id']} ended ({run['state']}) before its verdict."]
    outcome = Outcome.FAILED if faults else Outcome.PASSED
    seconds = sum(task["duration"] or 0 for task in work)
    results.insert(0, Result(run["dag_id"], "tasks", outcome, "\n".join(faults), seconds))
    return [replace(result, name=f"{result.name} ({label})") if label else result for result in results]


def _check_result(api: Api, run: dict[str, Any], check: dict[str, Any]) -> Result:
    if check["state"] == "success":
        outcome, detail = Outcome.PASSED, ""
    elif check["state"] == "failed":
        outcome, detail = Outcome.FAILED, _error(api, run, check)
    elif check["state"] == "skipped":
        outcome, detail = Outcome.FAILED, "It was skipped, and every check has to run."
    else:
        outcome, detail = Outcome.NOT_RUN, "It did not run."
    return Result(run["dag_id"], _name(check).removeprefix(CHECKS), outcome, detail, check["duration"] or 0)


def _name(task: dict[str, Any]) -> str:
    return task["task_id"] + (f"[{task['map_index']}]" if task["map_index"] >= 0 else "")


def _error(api: Api, run: dict[str, Any], task: dict[str, Any]) -> str:
    try:
        return "\n".join(last_error_lines(api, run["dag_id"], run["dag_run_id"], task)) or "It left no log."
    except ApiError as error:
        return f"Its log cannot be read: {error}"
