"""What backups and restores need to know of a metadata database, without loading Airflow."""

from datetime import datetime

import psycopg

from stackops.databases import has_table


def schema_revision(metadata: psycopg.Connection) -> str | None:
    """The version of Airflow's schema, or None if Airflow has not set this database up."""
    if not has_table(metadata, "alembic_version"):
        return None
    row = metadata.execute("SELECT version_num FROM alembic_version").fetchone()
    return row[0] if row else None


def runs_active_since(metadata: psycopg.Connection, moment: datetime) -> list[tuple[str, datetime]]:
    """The DAG and logical date of each dated run that may have done work after `moment`."""
    query = """
        SELECT dag_id, logical_date FROM dag_run
        WHERE logical_date IS NOT NULL AND (end_date > %s OR state IN ('queued', 'running')) ORDER BY 1, 2
    """
    found = metadata.execute(query, [moment]).fetchall()
    if has_table(metadata, "stackkit.periods"):  # Of a run that was deleted or cleaned out, the keeper has a record.
        gone = """
            SELECT dag_id, period_key FROM stackkit.periods p WHERE ended_at > %s
            AND NOT EXISTS (SELECT FROM dag_run r WHERE (r.dag_id, r.run_id) = (p.dag_id, p.run_id)) ORDER BY 1, 2
        """
        found += metadata.execute(gone, [moment]).fetchall()
    return found
