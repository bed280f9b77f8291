"""Keeps the last finished run of each period where `airflow db clean` does not reach."""

import json
from datetime import UTC, datetime, timedelta

from sqlalchemy import text

from stackops.pipelines.history import RUN_COLUMNS
from stackops.pipelines.looking import View

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
OVERLAP = timedelta(minutes=5)  # A transaction may commit well after the time that it wrote.

CHANGED = text("SELECT id, updated_at FROM dag_run WHERE state IN ('success', 'failed') AND updated_at > :since")
RUNS = text(f"SELECT {RUN_COLUMNS} FROM dag_run r WHERE r.id = ANY(:ids) AND r.state IN ('success', 'failed')")
# `airflow db clean` can remove the tasks of a run that it keeps, so recorded tasks are never dropped.
# Links that read this period get another look, but only if the record really changed.
KEEP = text("""
    WITH kept AS (
        INSERT INTO stackkit.finished_runs AS f VALUES (:dag_id, :start, :run_id, :state, :ended_at, :tasks)
        ON CONFLICT (dag_id, period_start) DO UPDATE
        SET (run_id, state, ended_at, tasks) =
            (excluded.run_id, excluded.state, excluded.ended_at,
             CASE WHEN f.run_id = excluded.run_id THEN f.tasks ELSE '{}' END || excluded.tasks)
        WHERE (f.run_id = excluded.run_id OR f.ended_at <= excluded.ended_at) AND f IS DISTINCT FROM excluded
        RETURNING period_start
    )
    UPDATE stackkit.link_reads SET unchecked = true FROM kept
    WHERE upstream = :dag_id AND upper(upstream_starts) >= :start AND upstream_starts @> kept.period_start
""")


class Recorder:
    def __init__(self) -> None:
        self.since = EPOCH  # After a start, every run is compared once.
        self.recorded: set[tuple[int, datetime]] = set()

    def record(self, view: View) -> None:
        started = datetime.now(UTC)
        changed = {(row.id, row.updated_at) for row in view.session.execute(CHANGED, {"since": self.since})}
        new = [run for run, _ in changed - self.recorded]
        for batch in range(0, len(new), 500):
            for run in view.session.execute(RUNS, {"ids": new[batch : batch + 500]}).all():
                entry = view.catalog.get(run.dag_id)
                if entry and entry.shape.cadence:
                    start = entry.shape.cadence.period_of_run(run.logical_date, run.run_after).start
                    view.session.execute(KEEP, {**run._asdict(), "start": start, "tasks": json.dumps(run.tasks)})
            view.session.commit()
        self.since, self.recorded = started - OVERLAP, changed
