"""What is wrong inside the stack. It asks Postgres and not the API server, which may be what is wrong."""

import json
from collections.abc import Iterator
from typing import Any

from stackctl import docker
from stackctl.machine import Finding
from stackctl.stack import Stack

START = "Run: scripts/stack up"
PATIENCE = 120

STUCK = {
    "running": "Its worker has gone silent. See `docker compose logs airflow-worker`, then clear the task.",
    "queued": "No worker takes from the queue {queue}. Add it to WORKER_QUEUES, or restart airflow-worker.",
    "scheduled": "See that its pool exists and has slots, and `docker compose logs airflow-scheduler`.",
    "deferred": "No triggerer has it. See `docker compose logs airflow-triggerer`, and restart that service.",
}


def services(stack: Stack) -> Iterator[Finding]:
    if not stack.containers():
        yield Finding("services", "The stack is not started.", START)
        return
    for service, state, fine in stack.states():
        yield Finding(service, state, "" if fine else _fix(service, state))


def _fix(service: str, state: str) -> str:
    if state == "starting":
        return "Wait a minute, and look again."
    if state in ("not started", "stopped", "created"):
        return START
    if state == "paused":
        return f"Run: docker compose unpause {service}"
    then = "scripts/stack up" if service in docker.ONE_SHOT else f"docker compose restart {service}"
    return f"Find the cause with `docker compose logs --tail 30 {service}`, then run: {then}"


def import_errors(stack: Stack) -> Iterator[Finding]:
    rows = _ask(stack, "import-errors")
    for row in rows:
        error = (row["stacktrace"] or "").strip().rpartition("\n")[2]
        fix = "Correct the file. `scripts/stack check` shows the whole error."
        yield Finding("import errors", f"dags/{row['filename']}: {error}", fix)
    if not rows:
        yield Finding("import errors", "none")


def stuck_tasks(stack: Stack) -> Iterator[Finding]:
    rows = _ask(stack, "stuck-tasks")
    for row in rows:
        what = "{dag_id} has {tasks} stuck in the state {state}, such as {task_id}.".format_map(row)
        yield Finding("stuck tasks", what, STUCK[row["state"]].format_map(row))
    if not rows:
        yield Finding("stuck tasks", "none")


def connections(stack: Stack) -> Iterator[Finding]:
    switched_off = [host for host in ("sftp", "databricks") if host not in stack.services]
    done = stack.exec("airflow-scheduler", "python", "-m", "stackops.probes", *switched_off, timeout=PATIENCE)
    for probe in json.loads(done.stdout.splitlines()[-1]):
        yield Finding(f"connection {probe['conn_id']}", probe["what"], probe["fix"])


def _ask(stack: Stack, question: str) -> list[dict[str, Any]]:
    return json.loads(stack.tool("diagnose", question, timeout=PATIENCE).stdout)
