"""How each period of a DAG stands: from Airflow's runs, or from our record once those are cleaned out."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit.periods import DAY, Cadence, Period

FINISHED = ("success", "failed")

# For each task, the states of its instances (several if it is mapped) and when the last one ended.
RUN_COLUMNS = """
    r.dag_id, r.run_id, r.logical_date, r.run_after, r.state,
    coalesce(r.end_date, r.updated_at) AS ended_at,
    (SELECT coalesce(jsonb_object_agg(task_id, jsonb_build_object('states', states, 'ended', ended)), '{}')
     FROM (SELECT task_id, array_agg(DISTINCT coalesce(state, 'none')) AS states,
                  extract(epoch FROM max(end_date)) AS ended
           FROM task_instance t
           WHERE t.dag_id = r.dag_id AND t.run_id = r.run_id AND t.state IS DISTINCT FROM 'removed'
           GROUP BY task_id) AS each_task) AS tasks
"""
LIVE = text(f"""
    SELECT {RUN_COLUMNS} FROM dag_run r WHERE r.id IN (
        SELECT id FROM dag_run, unnest(CAST(:starts AS timestamptz[]), CAST(:ends AS timestamptz[])) w (lo, hi)
        WHERE dag_id = :dag_id AND logical_date >= lo AND logical_date < hi
        UNION ALL
        SELECT id FROM dag_run
        WHERE dag_id = :dag_id AND logical_date IS NULL AND run_after BETWEEN :first AND :last)
""")
RECORDED = text("""
    SELECT * FROM stackkit.finished_runs
    WHERE dag_id = :dag_id AND period_start = ANY(CAST(:starts AS timestamptz[]))
""")


@dataclass
class Run:
    run_id: str
    state: str
    ended_at: datetime
    tasks: dict[str, dict[str, Any]]
    live: bool = True  # False once Airflow has forgotten it.
    recorded: bool = False  # The keeper has seen it end.

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    def states(self, tasks: Iterable[str]) -> set[str]:
        return {state for task in tasks if task in self.tasks for state in self.tasks[task]["states"]}

    @property
    def cancelled(self) -> bool:
        """Failed before any task began, as the queued runs of a cancelled backfill do."""
        return self.state == "failed" and self.states(self.tasks) == {"none"}

    def outcome(self, leaves: Iterable[str]) -> str:
        """Airflow's state, except that a run whose leaves were all skipped counts as skipped."""
        return "skipped" if self.state == "success" and self.states(leaves) == {"skipped"} else self.state


class History:
    """Reads each period once, so make a new one for each request."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._runs: dict[tuple[str, datetime], Run | None] = {}
        self.scheduled_runs: dict[tuple[str, datetime], Run] = {}  # Those dated exactly at the period's start.

    def run(self, dag_id: str, cadence: Cadence, period: Period) -> Run | None:
        """The run that speaks for a period: one that is under way, or else the last to have ended."""
        self.load(dag_id, cadence, [period])
        return self._runs[dag_id, period.start]

    def forget(self, dag_id: str, period: Period) -> None:
        """After changing that period's run."""
        self._runs.pop((dag_id, period.start), None)
        self.scheduled_runs.pop((dag_id, period.start), None)

    def load(self, dag_id: str, cadence: Cadence, periods: Iterable[Period]) -> None:
        wanted = sorted({period for period in periods if (dag_id, period.start) not in self._runs})
        if not wanted:
            return
        found: dict[datetime, list[Run]] = {period.start: [] for period in wanted}
        slack = DAY if cadence.once_a_day else DAY * 0  # A manual run may be dated at any hour of its day.
        window = {
            "dag_id": dag_id,
            "starts": [period.start - slack for period in wanted],
            "ends": [period.end + slack for period in wanted],
            "first": wanted[0].start,
            "last": cadence.period_at(wanted[-1].end).end + slack,
        }
        live: dict[str, Run] = {}
        for row in self.session.execute(LIVE, window):
            start = cadence.period_of_run(row.logical_date, row.run_after).start
            if start in found:
                found[start].append(run := Run(row.run_id, row.state, row.ended_at, row.tasks))
                live[row.run_id] = run
                if row.logical_date == start:
                    self.scheduled_runs[dag_id, start] = run
        for row in self.session.execute(RECORDED, {"dag_id": dag_id, "starts": list(found)}):
            if row.run_id not in live:
                kept = Run(row.run_id, row.state, row.ended_at, row.tasks, live=False, recorded=True)
                found[row.period_start].append(kept)
            elif (run := live[row.run_id]).finished:
                run.recorded = run.ended_at == row.ended_at
                run.tasks = row.tasks | run.tasks  # Its tasks may have been cleaned out without it.
        for start, runs in found.items():
            self._runs[dag_id, start] = max(runs, key=lambda run: (not run.finished, run.ended_at), default=None)
