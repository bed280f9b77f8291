"""What Airflow's tables say of runs: which have changed, what executed in them, and what was only marked."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackkit import code_versions, facts
from stackops.airflow_compat import versions

RunName = tuple[str, str]  # dag_id and run_id

# From Airflow 3.4 on, each try is a row.
CURRENT_TRY = "t.working_set IS TRUE" if versions.is_at_least(3, 4) else "true"
MAP_INDEX = "t.region_index" if versions.is_at_least(3, 4) else "t.map_index"

# A mark leaves no trace on the row itself. The audit log has these events, named after the REST API's functions.
RUN_MARKS = ["patch_dag_run", "bulk_dag_runs"]
TASK_MARKS = ["patch_task_instance", "patch_task_group_instances", "bulk_task_instances"]
NO_WORKER = "^(EmptyOperator|(Time|TimeDelta|DateTime|Wait)Sensor(Async)?)$"
IDLE = "^EmptyOperator$|Sensor(Async)?$"
JUST_BEFORE = "m.dttm BETWEEN t.updated_at - interval '1 minute' AND t.updated_at"
DELETIONS = ["delete_dag_run", "bulk_dag_runs"]

# Without them, finding the few runs that have changed or failed means reading all of them.
INDEXES = {
    "stackkit_dag_run_updated_at": "dag_run (updated_at)",
    "stackkit_dag_run_failed": "dag_run (end_date) WHERE state = 'failed'",
}

# Marking a task of a finished run does not touch the run's row. Nor does a task's last word, that it met an edit.
CHANGED = text(f"""
    SELECT id, max(updated_at) FROM (
        SELECT id, updated_at FROM dag_run WHERE updated_at > :since
        UNION ALL
        SELECT dag_run_id, timestamp FROM xcom WHERE key = '{code_versions.EDITED_KEY}' AND timestamp > :since
        UNION ALL
        SELECT r.id, t.updated_at FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
        WHERE t.updated_at > :since AND t.dag_id = ANY(ARRAY(
            SELECT dag_id FROM dag d WHERE EXISTS (
                SELECT FROM log WHERE event = ANY(:task_marks) AND dttm > :since AND dag_id IN (d.dag_id, '~'))))
    ) AS changes GROUP BY id
""")

# A worker logs how each try ends, so a success that it did not log is a mark. That also finds marks on many tasks at
# once, which log no event. Empty tasks and the time sensors end without a worker.
TASK_WAS_MARKED = f"""
    CASE WHEN t.state = 'success' AND coalesce(t.operator, '') !~ '{NO_WORKER}' THEN t.try_number = 0 OR (
        SELECT CASE
            WHEN bool_or(event = 'success' AND dttm > t.updated_at - interval '1 minute') THEN false
            WHEN EXISTS (SELECT FROM marks m WHERE m.dag_id IN (t.dag_id, '~') AND {JUST_BEFORE}) THEN true
            ELSE bool_or(event = 'running') AND NOT bool_or(event = 'success')
        END
        FROM log l WHERE (l.dag_id, l.task_id, l.run_id, l.map_index, l.try_number)
                       = (t.dag_id, t.task_id, t.run_id, {MAP_INDEX}, t.try_number)
                     AND l.dttm >= coalesce(t.queued_dttm, l.dttm))
    WHEN t.state = 'skipped' THEN EXISTS (  -- Marking a run skips what it had not begun.
        SELECT FROM run_marks m WHERE m.dag_id IN (t.dag_id, '~') AND {JUST_BEFORE}
           AND (m.run_id = t.run_id OR strpos(m.extra, t.run_id) > 0))
    END
"""

ATTEMPT = "r.id || '/' || r.clear_number"
# A Clear leaves a task's XComs until it starts again. Those with its code hold the id of the try that left them.
CODE_OF_TRY = f"('{code_versions.KEY}_' || t.id || '_')"
XCOMS = f"""
    SELECT string_agg(substr(key, length({CODE_OF_TRY}) + 1), ' ') FILTER (WHERE key <> '{facts.KEY}') AS code,
           (array_agg(value) FILTER (WHERE key = '{facts.KEY}'))[1] AS facts
    FROM xcom x WHERE (x.dag_run_id, x.task_id, x.map_index) = (r.id, t.task_id, {MAP_INDEX})
        AND (key = '{facts.KEY}' OR starts_with(key, {CODE_OF_TRY}))
"""

# A worker's clock may be off, so its times are held between two that the servers wrote.
RUNS = text(f"""
    WITH marks AS MATERIALIZED (
        SELECT event, dag_id, run_id, dttm, extra FROM log WHERE event = ANY(:marks) AND extra LIKE '%"success"%'
    ), run_marks AS MATERIALIZED (
        SELECT * FROM marks WHERE event = ANY(:run_marks)
    ), wanted AS (
        SELECT id FROM dag_run WHERE state = 'queued'
        UNION SELECT id FROM dag_run WHERE state = 'running'
        UNION SELECT unnest(CAST(:ids AS bigint[]))
        UNION SELECT id FROM dag_run WHERE dag_id = ANY(CAST(:whole_dags AS text[]))
        UNION SELECT id FROM dag_run
              JOIN unnest(CAST(:dag_ids AS text[]), CAST(:run_ids AS text[])) n (dag_id, run_id) USING (dag_id, run_id)
    )
    SELECT r.dag_id, r.run_id, r.logical_date, r.run_after, r.state, r.queued_at, run.marked,
        r.run_type, r.clear_number, r.data_interval_start, r.data_interval_end, {ATTEMPT} AS attempt,
        CASE WHEN run.marked THEN r.updated_at ELSE coalesce(r.end_date, r.updated_at) END AS ended_at,
        (SELECT coalesce(jsonb_object_agg(
            task_id, jsonb_build_array(states, began, ended, marked, code, facts, idle)
         ), '{{}}') FROM (
            SELECT task_id, array_agg(DISTINCT coalesce(t.state, 'none')) AS states, bool_or(task.marked) AS marked,
                extract(epoch FROM min(greatest(t.start_date, t.queued_dttm))
                    FILTER (WHERE t.state IN ('success', 'failed') AND NOT task.marked)) AS began,
                extract(epoch FROM max(CASE
                    WHEN task.marked THEN t.updated_at
                    WHEN t.state IN ('success', 'failed') THEN greatest(t.queued_dttm, least(t.end_date, t.updated_at))
                    WHEN t.state IN ('skipped', 'upstream_failed') THEN least(t.updated_at, r.end_date)
                END)) AS ended,
                coalesce(string_agg(DISTINCT xcoms.code, ' '), '') AS code,
                coalesce(jsonb_agg(xcoms.facts ORDER BY {MAP_INDEX}) FILTER (
                    WHERE t.state = 'success' AND NOT task.marked AND coalesce(t.operator, '') !~ '{NO_WORKER}'
                ), '[]') AS facts,
                bool_and(coalesce(t.operator, '') ~ '{IDLE}' AND xcoms.code IS NULL) AS idle
            FROM task_instance t, LATERAL (SELECT ({TASK_WAS_MARKED}) IS TRUE AS marked OFFSET 0) AS task,
                 LATERAL ({XCOMS}) AS xcoms
            WHERE (t.dag_id, t.run_id) = (r.dag_id, r.run_id) AND t.state IS DISTINCT FROM 'removed' AND {CURRENT_TRY}
            GROUP BY task_id
        ) AS each_task) AS tasks,
        (SELECT jsonb_build_array(t.task_id, t.pool, p.slots)
         FROM task_instance t LEFT JOIN slot_pool p USING (pool)
         WHERE r.state = 'running' AND (t.dag_id, t.run_id) = (r.dag_id, r.run_id) AND t.state = 'scheduled'
           AND (p.slots IS NULL OR p.slots BETWEEN 0 AND t.pool_slots - 1) AND {CURRENT_TRY}
         ORDER BY t.task_id LIMIT 1) AS without_pool,
        (SELECT jsonb_build_array(earlier.run_id, array_agg(t.task_id)) FROM task_instance t, (
            SELECT run_id FROM dag_run  -- The one that depends_on_past goes by.
            WHERE r.state = 'running' AND dag_id = r.dag_id AND logical_date < r.logical_date AND run_type <> 'manual'
            ORDER BY logical_date DESC LIMIT 1) AS earlier
         WHERE (t.dag_id, t.run_id) = (r.dag_id, earlier.run_id) AND t.state IN ('failed', 'upstream_failed')
           AND {CURRENT_TRY}
         GROUP BY earlier.run_id) AS failed_before
    FROM dag_run r, LATERAL (
        SELECT r.state = 'success' AND EXISTS (
            SELECT FROM run_marks m WHERE m.dag_id IN (r.dag_id, '~')
              AND (m.run_id = r.run_id OR strpos(m.extra, r.run_id) > 0)
              AND m.dttm BETWEEN r.queued_at AND r.updated_at
        ) AS marked
    ) AS run
    WHERE r.id = ANY(ARRAY(SELECT id FROM wanted)) AND r.dag_id = ANY(CAST(:among AS text[]))
""")
DELETED = text("""
    SELECT dag_id, logical_date, max(dttm) FROM log l
    WHERE EXISTS (SELECT FROM log WHERE event = ANY(:deletions) AND dttm > :since)
      AND dttm > :since AND event = 'running' AND logical_date IS NOT NULL
      AND NOT EXISTS (SELECT FROM dag_run r WHERE (r.dag_id, r.run_id) = (l.dag_id, l.run_id))
    GROUP BY dag_id, logical_date
""")
EXISTING = text("""
    SELECT dag_id, run_id FROM dag_run
    JOIN unnest(CAST(:dag_ids AS text[]), CAST(:run_ids AS text[])) n (dag_id, run_id) USING (dag_id, run_id)
""")
AWAKE = text("""
    SELECT t.dag_id, t.run_id, t.task_id, r.logical_date, r.run_after
    FROM task_instance t JOIN dag_run r USING (dag_id, run_id)
    WHERE t.state IN ('running', 'deferred') AND t.dag_id = ANY(:dags) AND t.task_id = ANY(:tasks)
""")


def index_changes(session: Session) -> None:
    # Even with IF NOT EXISTS, it would wait for a lock that holds up the scheduler.
    for name, definition in INDEXES.items():
        if session.scalar(text("SELECT to_regclass(:name)"), {"name": name}) is None:
            session.execute(text(f"CREATE INDEX IF NOT EXISTS {name} ON {definition}"))


def changed_runs(session: Session, since: datetime) -> dict[int, datetime]:
    """Their ids, each with the time of its last change."""
    return {row[0]: row[1] for row in session.execute(CHANGED, {"since": since, "task_marks": TASK_MARKS})}


def runs(
    session: Session,
    among: Collection[str],
    *,
    ids: Collection[int] = (),
    names: Collection[RunName] = (),
    whole_dags: Collection[str] = (),
) -> Sequence[Any]:
    """Of the DAGs `among`: every run that is under way, and those asked for. One statement, so one moment."""
    asked = {"among": list(among), "ids": list(ids), "whole_dags": list(whole_dags), **_columns(names)}
    return session.execute(RUNS, asked | {"marks": RUN_MARKS + TASK_MARKS, "run_marks": RUN_MARKS}).all()


def attempt(session: Session, dag_id: str, run_id: str) -> str:
    """A text that changes whenever the run is cleared, or deleted and made again."""
    query = text(f"SELECT {ATTEMPT} FROM dag_run r WHERE dag_id = :dag_id AND run_id = :run_id")
    return session.execute(query, {"dag_id": dag_id, "run_id": run_id}).scalar_one()


def work_of_deleted_runs(session: Session, since: datetime) -> Sequence[Any]:
    """DAG, logical date and when a task last began, for runs that did something since then and are gone."""
    return session.execute(DELETED, {"since": since, "deletions": DELETIONS}).all()


def count_runs(session: Session, dag_id: str) -> int:
    return session.execute(text("SELECT count(*) FROM dag_run WHERE dag_id = :dag_id"), {"dag_id": dag_id}).scalar_one()


def existing_runs(session: Session, names: Collection[RunName]) -> set[RunName]:
    return {(row.dag_id, row.run_id) for row in session.execute(EXISTING, _columns(names))} if names else set()


def running_tasks(session: Session, dag_ids: Iterable[str], task_ids: Iterable[str]) -> dict[tuple[str, str, str], Any]:
    """Those that run or are deferred, by DAG, run and task, with the run's `logical_date` and `run_after`."""
    rows = session.execute(AWAKE, {"dags": list(dag_ids), "tasks": list(task_ids)})
    return {(row.dag_id, row.run_id, row.task_id): row for row in rows}


def _columns(names: Collection[RunName]) -> dict[str, list[str]]:
    return {"dag_ids": [dag_id for dag_id, _ in names], "run_ids": [run_id for _, run_id in names]}
