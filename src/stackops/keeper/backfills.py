"""Closes two gaps in Airflow's backfills."""

from sqlalchemy import text

from stackops.pipelines.looking import View

# Airflow does this on a 30 s timer, and refuses the DAG's next backfill until then.
COMPLETE = text("""
    UPDATE backfill b SET completed_at = now()
    WHERE completed_at IS NULL
      AND EXISTS (SELECT FROM backfill_dag_run WHERE backfill_id = b.id)
      AND NOT EXISTS (SELECT FROM dag_run WHERE backfill_id = b.id AND state IN ('queued', 'running'))
""")
# A run that is cleared after its backfill was cancelled would stay queued for ever.
RELEASE = text("""
    UPDATE dag_run r SET backfill_id = NULL FROM backfill b
    WHERE b.id = r.backfill_id AND b.is_paused AND b.completed_at IS NOT NULL AND r.state = 'queued'
""")


def tidy_backfills(view: View) -> None:
    view.session.execute(COMPLETE)
    view.session.execute(RELEASE)
