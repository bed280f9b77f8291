"""Services that are not healthy, from the marks that their health checks leave on a shared volume."""

import json
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from stackkit import alerts
from stackops.alerts.store import Alert, Kind
from stackops.celery.roster import Worker
from stackops.files import replacing

MARKS = Path("/run/health")
DEAD_WORKERS = "dead-workers.json"  # Beside the marks. All workers of a machine share one mark.
STALE_SECONDS = 60  # Three checks.
PATIENCE = timedelta(minutes=5)  # A start, or the restart of a hung service, takes less.
# Any other service is watched from its first mark on.
ALWAYS = {
    "airflow-apiserver": "The UI is away, and tasks can neither start nor report.",
    "airflow-scheduler": "No run and no task starts.",
    "airflow-dag-processor": "Changes to DAG files are not picked up.",
    "airflow-triggerer": "Deferred tasks, such as links and waits for files, do not resume.",
    "airflow-worker": "Tasks on this machine's queues do not run.",
    "airflow-keeper": "Corrections are not followed, and backfills do not go on.",
    "backup": "No backup is taken.",
}


def unhealthy(now: float) -> list[Alert]:
    marks = {path.name: path.stat().st_mtime for path in MARKS.iterdir() if not path.suffix}
    down = {name for name in (*ALWAYS, *marks) if now - marks.get(name, 0) > STALE_SECONDS}
    effects = ALWAYS | {"redis": "Workers get no tasks."}
    services = [
        Alert(
            Kind.SERVICE,
            name,
            f"The service {name} is not healthy",
            f"{effects.get(name, '')} See `scripts/stack status` and `docker compose logs {name}`.".strip(),
            patience=PATIENCE,
            explained=name == "airflow-worker" and "redis" in down,
        )
        for name in sorted(down)
    ]
    return [*services, *(_about(worker, down) for worker in _dead_workers())]


def note_dead_workers(workers: list[Worker]) -> None:
    if workers:
        with replacing(MARKS / DEAD_WORKERS, 0o664) as file:
            file.write(json.dumps([asdict(worker) for worker in workers]).encode())
    else:
        (MARKS / DEAD_WORKERS).unlink(missing_ok=True)


def _dead_workers() -> list[Worker]:
    try:
        return [Worker(**fields) for fields in json.loads((MARKS / DEAD_WORKERS).read_bytes())]
    except FileNotFoundError:
        return []


def _about(worker: Worker, down: set[str]) -> Alert:
    where = " on its machine" if worker.remote else ""
    return Alert(
        Kind.SERVICE,
        f"worker/{worker.name}",
        f"The {'remote ' * worker.remote}worker {worker.name} has died or is cut off",
        f"It served the queues {', '.join(worker.queues)}, and was not told to stop. "
        f"See `docker logs {worker.name}`{where}. If it is gone for good, dismiss this alert.",
        patience=PATIENCE,
        explained=bool(down & {"redis", "airflow-scheduler", "gateway" if worker.remote else "airflow-worker"}),
    )


def report_restarts() -> None:
    for mark in MARKS.glob("*.restarted"):
        alerts.send(
            f"The service {mark.stem} hung, and was restarted",
            f"Its work carries on. `docker compose logs {mark.stem}` shows what it did last.",
        )
        mark.unlink()
