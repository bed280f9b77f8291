"""A cheap sign of whether anything has happened in Airflow."""

from sqlalchemy import text
from sqlalchemy.orm import Session

# The audit log has what people do, such as a mark or a pause, and how each task ends.
LATEST = text("""
    SELECT (SELECT max(id) FROM log), (SELECT max(updated_at) FROM dag_run), (SELECT max(last_parsed_time) FROM dag)
""")


def latest(session: Session) -> object:
    """It changes with nearly all that happens, but can miss a transaction that commits late."""
    return session.execute(LATEST).one()
