"""Clearing, creating and starting runs, and tidying after Airflow's own backfills."""

from datetime import datetime
from typing import Any

import pendulum
from airflow.models import DagRun
from airflow.models.dag_version import DagVersion
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.state import DagRunState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from stackops.airflow_compat.run_history import CURRENT_TRY

# The scheduler holds this lock while it creates the DAG's next run.
LOCK_DAG = text("SELECT 1 FROM dag WHERE dag_id = :dag_id FOR NO KEY UPDATE SKIP LOCKED")
LOCK_RUN = text("""
    SELECT run_id, state FROM dag_run WHERE dag_id = :dag_id AND (logical_date = :logical_date OR run_id = :run_id)
    ORDER BY (logical_date = :logical_date) IS TRUE DESC LIMIT 1 FOR UPDATE
""")
# Airflow counts a run against its backfill's limit for ever, not against the DAG's.
LEAVE_BACKFILL = text("""
    UPDATE dag_run r SET backfill_id = NULL FROM backfill b
    WHERE b.id = r.backfill_id AND b.completed_at IS NOT NULL AND r.dag_id = :dag_id AND r.run_id = :run_id
""")
GIVE_WAY = text(f"""
    UPDATE task_instance t SET priority_weight = greatest(priority_weight, -2000000000) - 1000000
    WHERE dag_id = :dag_id AND run_id = :run_id AND {CURRENT_TRY}
""")
AUDIT = text("""
    INSERT INTO log (dttm, dag_id, run_id, event, owner, extra)
    VALUES (clock_timestamp(), :dag_id, :run_id, 'run again', :who, :reason)
""")
# Airflow does this on a 30 s timer, and refuses the DAG's next backfill until then.
COMPLETE_BACKFILLS = text("""
    UPDATE backfill b SET completed_at = now()
    WHERE completed_at IS NULL
      AND EXISTS (SELECT FROM backfill_dag_run WHERE backfill_id = b.id)
      AND NOT EXISTS (SELECT FROM dag_run WHERE backfill_id = b.id AND state IN ('queued', 'running'))
""")
# A run that is cleared after its backfill was cancelled would stay queued for ever.
RELEASE_RUNS = text("""
    UPDATE dag_run r SET backfill_id = NULL FROM backfill b
    WHERE b.id = r.backfill_id AND b.is_paused AND b.completed_at IS NOT NULL AND r.state = 'queued'
""")
RUNNING = text("SELECT count(*) FROM dag_run WHERE dag_id = :dag_id AND state = 'running' AND backfill_id IS NULL")


def lock_dag(session: Session, dag_id: str) -> bool:
    """Keep the scheduler from creating a run of it. False if the scheduler is at it now."""
    return session.execute(LOCK_DAG, {"dag_id": dag_id}).first() is not None


def lock_run(session: Session, dag_id: str, logical_date: datetime, run_id: str | None) -> Any:
    """The `run_id` and `state` of the run with that logical date, or else that id. None if there is neither."""
    return session.execute(LOCK_RUN, {"dag_id": dag_id, "logical_date": logical_date, "run_id": run_id}).first()


def check_conf(session: Session, dag_id: str, conf: dict[str, Any]) -> None:
    """Raises ValueError if the DAG's params refuse it."""
    try:
        _latest(session, dag_id).params.deep_merge(conf).validate()
    except Exception as error:
        raise ValueError(str(error)) from None


def clear_run(session: Session, dag_id: str, run_id: str, conf: dict[str, Any] | None) -> None:
    """All of it, on the DAG's latest version. With None it keeps its conf."""
    session.execute(LEAVE_BACKFILL, {"dag_id": dag_id, "run_id": run_id})
    run = _run(session, dag_id, run_id)
    version = DagVersion.get_latest_version(dag_id, session=session)
    assert version
    run.dag = dag = _latest(session, dag_id)
    if conf is not None:
        run.conf = conf
    # A run whose tasks were cleaned out has nothing to clear until they are made again.
    run.verify_integrity(session=session, dag_version_id=version.id)
    dag.clear(run_id=run_id, dag_run_state=DagRunState.QUEUED, run_on_latest_version=True, session=session)
    run.state = DagRunState.QUEUED  # Also if it has no task to clear.
    session.flush()


def set_data_interval(session: Session, dag_id: str, run_id: str, interval: tuple[datetime, datetime]) -> None:
    run = _run(session, dag_id, run_id)
    run.data_interval_start, run.data_interval_end = interval
    session.flush()


def create_run(
    session: Session,
    dag_id: str,
    *,
    logical_date: datetime,
    data_interval: tuple[datetime, datetime],
    run_after: datetime,
    backfill: bool,
    conf: dict[str, Any] | None,
    who: str,
) -> str:
    """Returns its id. A run of the type backfill does not keep the scheduler from creating the next one."""
    kind = DagRunType.BACKFILL_JOB if backfill else DagRunType.MANUAL
    run_id = f"{kind.value}__{logical_date.isoformat()}"
    if existing := session.scalar(select(DagRun.id).filter_by(dag_id=dag_id, run_id=run_id)):
        run_id += f"_{existing}"  # Airflow names its own backfills' runs after the end of their period.
    _latest(session, dag_id).create_dagrun(
        run_id=run_id,
        logical_date=pendulum.instance(logical_date),
        data_interval=data_interval,
        run_after=run_after,
        conf=conf,
        run_type=kind,
        triggered_by=DagRunTriggeredByType.BACKFILL,
        triggering_user_name=who,
        state=DagRunState.QUEUED,
        session=session,
    )
    session.flush()
    return run_id


def give_way(session: Session, dag_id: str, run_id: str) -> None:
    """Let the tasks of other runs go before this one's."""
    session.execute(GIVE_WAY, {"dag_id": dag_id, "run_id": run_id})


def note_in_audit_log(session: Session, dag_id: str, run_id: str, who: str, reason: str) -> None:
    session.execute(AUDIT, {"dag_id": dag_id, "run_id": run_id, "who": who, "reason": reason})


def pass_slot(session: Session, dag_id: str, max_active_runs: int, holder: str, waiter: str) -> bool:
    """If the DAG has no free slot, queue the running run `holder` again and start the queued run `waiter`."""
    both = select(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id.in_([holder, waiter]))
    runs = {run.run_id: run for run in session.scalars(both.with_for_update(of=DagRun, skip_locked=True))}
    if len(runs) < 2 or (runs[holder].state, runs[waiter].state) != ("running", "queued"):
        return False
    if runs[holder].backfill_id != runs[waiter].backfill_id:
        return False  # They do not share their slots.
    if not runs[holder].backfill_id and session.scalar(RUNNING, {"dag_id": dag_id}) < max_active_runs:
        return False
    runs[holder].state, runs[waiter].state = DagRunState.QUEUED, DagRunState.RUNNING
    session.flush()
    return True


def tidy_backfills(session: Session) -> None:
    session.execute(COMPLETE_BACKFILLS)
    session.execute(RELEASE_RUNS)


def backfilled_dags(session: Session) -> set[str]:
    return set(session.scalars(text("SELECT DISTINCT dag_id FROM backfill")))


def _run(session: Session, dag_id: str, run_id: str) -> DagRun:
    query = select(DagRun).filter_by(dag_id=dag_id, run_id=run_id).execution_options(populate_existing=True)
    return session.scalars(query).one()


def _latest(session: Session, dag_id: str) -> Any:
    return session.scalars(SerializedDagModel.latest_item_select_object(dag_id)).one().dag
