"""Running a period again, whether or not Airflow still has its run."""

from sqlalchemy import text

from stackkit.periods import Period
from stackops.pipelines import private
from stackops.pipelines.looking import View

LOCK = text("SELECT state FROM dag_run WHERE dag_id = :dag_id AND run_id = :run_id FOR UPDATE")
# Airflow counts a run against its backfill's limit for ever, not against the DAG's.
LEAVE_BACKFILL = text("""
    UPDATE dag_run r SET backfill_id = NULL FROM backfill b
    WHERE b.id = r.backfill_id AND b.completed_at IS NOT NULL AND r.dag_id = :dag_id AND r.run_id = :run_id
""")
NOTE = text("""
    INSERT INTO log (dttm, dag_id, run_id, event, owner, extra)
    VALUES (now(), :dag_id, :run_id, 'run again', :who, :reason)
""")


def run_again(view: View, dag_id: str, period: Period, reason: str, who: str = "keeper") -> bool:
    """Clear the period's run, or create one. Returns False, having done nothing, if one is under way."""
    speaking = view.run(dag_id, period)
    if speaking and not speaking.finished:
        return False
    run = view.history.scheduled_runs.get((dag_id, period.start)) or speaking
    key = {"dag_id": dag_id, "run_id": run.run_id if run and run.live else None}
    if key["run_id"]:
        if view.session.execute(LOCK, key).scalar() not in ("success", "failed"):
            return False
        view.session.execute(LEAVE_BACKFILL, key)
        private.clear_run(view.session, dag_id, key["run_id"])
    else:
        private.create_run(view.session, dag_id, period, who)
    view.history.forget(dag_id, period)
    view.session.execute(NOTE, key | {"who": who, "reason": reason})
    return True
