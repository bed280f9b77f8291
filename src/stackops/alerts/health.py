"""Services that are not healthy, from the marks that their health checks leave on a shared volume."""

from datetime import timedelta
from pathlib import Path

from stackkit import alerts
from stackops.alerts.store import Alert, Kind

MARKS = Path("/run/health")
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
    return [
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


def report_restarts() -> None:
    for mark in MARKS.glob("*.restarted"):
        alerts.send(
            f"The service {mark.stem} hung, and was restarted",
            f"Its work carries on. `docker compose logs {mark.stem}` shows what it did last.",
        )
        mark.unlink()
