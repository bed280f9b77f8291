"""Jobs, runs and outputs, in SQLite. Every change is on disk before it is answered."""

import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from databricks_standin.model import Run, now
from databricks_standin.protocol import ApiError, Json

KEEP_MILLISECONDS = 60 * 24 * 3600 * 1000  # As long as Databricks keeps a run.
SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS jobs (id INTEGER PRIMARY KEY, document TEXT);
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY, job_id INTEGER, token TEXT UNIQUE, end_time INTEGER, document TEXT
);
CREATE INDEX IF NOT EXISTS runs_by_end ON runs (end_time);
CREATE TABLE IF NOT EXISTS attempts (
    id INTEGER PRIMARY KEY, run_id INTEGER REFERENCES runs ON DELETE CASCADE, output TEXT
);
CREATE INDEX IF NOT EXISTS attempts_by_run ON attempts (run_id);
"""


class Store:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.executescript(SCHEMA)
        self._last_id = 0
        rows = self._db.execute("SELECT document FROM runs WHERE end_time = 0 ORDER BY id")
        # Runs in flight live here, so that the engine and the requests change the same objects.
        self.active = {run.id: run for run in (Run.from_json(json.loads(d)) for (d,) in rows)}

    def new_id(self) -> int:
        """From the clock, so that an id Airflow remembers never names another run after a wipe."""
        self._last_id = max(self._last_id + 1, time.time_ns() // 1000)
        return self._last_id

    def jobs(self) -> list[Json]:
        rows = self._db.execute("SELECT document FROM jobs ORDER BY id DESC")
        return [json.loads(document) for (document,) in rows]

    def job(self, job_id: int) -> Json:
        row = self._db.execute("SELECT document FROM jobs WHERE id = ?", [job_id]).fetchone()
        if row is None:
            raise ApiError(400, "RESOURCE_DOES_NOT_EXIST", f"Job {job_id} does not exist.")
        return dict(json.loads(row[0]))

    def save_job(self, job: Json) -> None:
        with self._db:
            self._db.execute("REPLACE INTO jobs VALUES (?, ?)", [job["job_id"], json.dumps(job)])

    def delete_job(self, job_id: int) -> None:
        with self._db:
            self._db.execute("DELETE FROM jobs WHERE id = ?", [job_id])

    def run(self, any_id: int) -> Run:
        """The run with this id, or the one that has a task's run with this id."""
        row = self._db.execute("SELECT run_id FROM attempts WHERE id = ?", [any_id]).fetchone()
        run_id = row[0] if row else any_id
        if run_id in self.active:
            return self.active[run_id]
        row = self._db.execute("SELECT document FROM runs WHERE id = ?", [run_id]).fetchone()
        if row is None:
            raise ApiError(400, "RESOURCE_DOES_NOT_EXIST", f"Run {any_id} does not exist.")
        return Run.from_json(json.loads(row[0]))

    def runs(self, job_id: int = 0, before: int = 0) -> Iterator[Run]:
        """Newest first. 0 leaves a filter out."""
        rows = self._db.execute(
            "SELECT id FROM runs WHERE :job IN (0, job_id) AND (:before = 0 OR id < :before) ORDER BY id DESC",
            {"job": job_id, "before": before},
        )
        return (self.run(run_id) for (run_id,) in rows.fetchall())

    def run_with_token(self, token: str | None) -> Run | None:
        row = self._db.execute("SELECT id FROM runs WHERE token = ?", [token]).fetchone()
        return self.run(row[0]) if row else None

    def save_run(self, run: Run) -> None:
        document = json.dumps(asdict(run))
        with self._db:
            self._db.execute(
                "INSERT INTO runs VALUES (?, ?, ?, ?, ?) ON CONFLICT (id)"
                " DO UPDATE SET end_time = excluded.end_time, document = excluded.document",
                [run.id, run.job_id, run.idempotency_token, run.current.end_time, document],
            )
            self._db.executemany(
                "INSERT OR IGNORE INTO attempts VALUES (?, ?, '{}')",
                [(attempt.id, run.id) for attempt in run.attempts],
            )
            self._db.execute("DELETE FROM runs WHERE end_time BETWEEN 1 AND ?", [now() - KEEP_MILLISECONDS])
        if run.current.ended:
            self.active.pop(run.id, None)
        else:
            self.active[run.id] = run

    def output(self, attempt_id: int) -> Json:
        row = self._db.execute("SELECT output FROM attempts WHERE id = ?", [attempt_id]).fetchone()
        return dict(json.loads(row[0]))

    def save_output(self, attempt_id: int, output: Json) -> None:
        with self._db:
            self._db.execute("UPDATE attempts SET output = ? WHERE id = ?", [json.dumps(output), attempt_id])
