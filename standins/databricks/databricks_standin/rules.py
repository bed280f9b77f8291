"""How tasks' results decide what runs next and how a run ends."""

from databricks_standin.job_settings import upstream_keys
from databricks_standin.model import Attempt, Run

FAILURES = ("FAILED", "TIMEDOUT", "UPSTREAM_FAILED", "MAXIMUM_CONCURRENT_RUNS_REACHED")
CANCELLATIONS = ("CANCELED", "UPSTREAM_CANCELED")


def result_without_running(run_if: str, upstream: list[str | None]) -> str | None:
    """The result of a task that must not run after these upstream results; None if it runs."""
    if not upstream:
        return None
    if all(result == "EXCLUDED" for result in upstream):
        return "EXCLUDED"
    bad = [result in FAILURES + CANCELLATIONS for result in upstream]
    met = {
        "ALL_DONE": True,
        "ALL_SUCCESS": not any(bad),
        "NONE_FAILED": not any(bad),
        "AT_LEAST_ONE_SUCCESS": not all(bad),
        "ALL_FAILED": all(bad),
        "AT_LEAST_ONE_FAILED": any(bad),
    }[run_if]
    if met:
        return None
    if run_if in ("ALL_FAILED", "AT_LEAST_ONE_FAILED"):
        return "EXCLUDED"
    failed = any(result in FAILURES for result in upstream)
    return "UPSTREAM_FAILED" if failed else "UPSTREAM_CANCELED"


def deserves_retry(attempt: Attempt) -> bool:
    task = attempt.task
    failed = attempt.result == "FAILED" or (attempt.result == "TIMEDOUT" and task["retry_on_timeout"])
    return bool(failed and (task["max_retries"] < 0 or attempt.retries_used < task["max_retries"]))


def conclude(run: Run) -> None:
    """End a run whose tasks have all ended. The tasks that nothing depends on decide."""
    if run.current.stopping_as:
        run.current.end(run.current.stopping_as, run.current.message)
        return
    latest = run.latest()
    attempts = [latest[t["task_key"]] for t in run.settings["tasks"] if t["task_key"] in latest]
    inner = {key for attempt in attempts for key in upstream_keys(attempt.task)}
    leaves = [attempt.result for attempt in attempts if attempt.key not in inner]
    message = " ".join(
        f"Task {attempt.key} failed with message: {attempt.message}"
        for attempt in attempts
        if attempt.result in ("FAILED", "TIMEDOUT")
    )
    if any(result in FAILURES for result in leaves):
        run.current.end("FAILED", message, state="INTERNAL_ERROR")
    elif any(result in CANCELLATIONS for result in leaves):
        run.current.end("CANCELED", "A task was cancelled.")
    else:
        run.current.end("SUCCESS_WITH_FAILURES" if message else "SUCCESS", message)


def with_dependents(run: Run, keys: set[str]) -> set[str]:
    """These tasks and everything downstream of them."""
    while True:
        tasks = run.settings["tasks"]
        more = {task["task_key"] for task in tasks if keys.intersection(upstream_keys(task))}
        if more <= keys:
            return keys
        keys = keys | more
