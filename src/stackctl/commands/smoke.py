"""`stack smoke`"""

import argparse
import json
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any

from stackctl import runs
from stackctl.dags import is_parsed
from stackctl.errors import Problem
from stackctl.stack import Stack
from stackkit import settings

# What should have moved a task on from each state.
BLAME = {
    None: "airflow-scheduler did not schedule the task",
    "scheduled": "airflow-scheduler did not queue the task",
    "queued": "no airflow-worker took the task from redis",
    "running": "the task did not end on the airflow-worker",
    "deferred": "airflow-triggerer did not resume the task",
}
BUSY_AFTER = 15


class Busy(Exception):
    pass


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "smoke", help="prove that work flows through every part", epilog="example: stack smoke"
    )
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for each step")
    parser.add_argument(
        "--unless-busy", action="store_true", help="pass if the test cannot run because tasks fill every slot"
    )
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace, stack: Stack) -> int:
    passed, failure, skipped = [], None, None
    try:
        for step in _steps(stack, args.timeout, args.unless_busy):
            passed.append(step)
            if not args.json:
                print(f"ok      {step}")
    except Busy:
        skipped = "the rest, since tasks are running in every slot of the workers"
    except Problem as problem:
        failure = str(problem)
    if args.json:
        print(json.dumps({"passed": passed, "failure": failure} | ({"skipped": skipped} if skipped else {})))
    elif skipped:
        print(f"skipped {skipped}")
    elif failure:
        print(f"FAILED  {failure}")
    return 1 if failure else 0


def _steps(stack: Stack, timeout: float, unless_busy: bool) -> Iterator[str]:
    # A service that is starting may be waiting for one that has stopped.
    _wait(lambda: {state for _, state, fine in stack.states() if not fine} != {"starting"}, timeout)
    if broken := [(service, state) for service, state, fine in stack.states() if not fine]:
        broken.sort(key=lambda each: each[1] in ("unhealthy", "starting"))  # A stopped service is the likelier cause.
        raise Problem("; ".join(f"{service} is {state}" for service, state in broken))
    yield "every service is healthy"

    if not _wait(lambda: is_parsed(stack.api, "smoke"), timeout):
        raise Problem("airflow-dag-processor has not parsed dags/maintenance/smoke_dag.py")
    word = secrets.token_hex(8)
    stack.api.patch("/dags/smoke", {"is_paused": False})
    run_id = stack.api.post("/dags/smoke/dagRuns", {"logical_date": None, "conf": {"word": word}})["dag_run_id"]
    echo = _finish(stack, run_id, "echo", timeout, unless_busy)
    yield "a task went through Redis and a worker"
    _finish(stack, run_id, "defer", timeout, unless_busy)
    yield "a deferred task resumed"
    if not any(word in entry["event"] for entry in runs.log_entries(stack.api, "smoke", run_id, echo)):
        raise Problem("airflow-apiserver cannot read the task's log")
    yield "the task's log can be read through the API"


def _finish(stack: Stack, run_id: str, task_id: str, timeout: float, unless_busy: bool) -> dict[str, Any]:
    path = f"{runs.run_path('smoke', run_id)}/taskInstances/{task_id}"
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        if _wait(lambda: stack.api.get(path)["state"] not in BLAME, min(left, BUSY_AFTER)):
            break
        if unless_busy and stack.api.get(path)["state"] in ("scheduled", "queued") and _every_slot_is_taken(stack):
            raise Busy
    task = stack.api.get(path)
    if task["state"] in BLAME:
        raise Problem(f"{BLAME[task['state']]} within {timeout:g} s")
    if task["state"] != "success":
        error = " ".join(runs.last_error_lines(stack.api, "smoke", run_id, task))
        raise Problem(f"the task {task_id} failed on the airflow-worker: {error}")
    return task


def _every_slot_is_taken(stack: Stack) -> bool:
    workers = {each.id for each in stack.containers() if each.service == "airflow-worker"}
    running = stack.api.all("/dags/~/dagRuns/~/taskInstances", "task_instances", state="running")
    slots = settings.get("WORKER_SLOTS", stack.settings) * len(workers)
    pool_is_full = not stack.api.get("/pools/default_pool")["open_slots"] and running
    return bool(pool_is_full) or 0 < slots <= sum(task["hostname"] in workers for task in running)


def _wait(condition: Callable[[], bool], timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.5)
    return met
