"""What `stack doctor` asks the metadata database. Plain SQL, so that it needs no Airflow service."""

from pathlib import Path
from typing import Any

from psycopg import Connection, sql
from psycopg.rows import dict_row

from stackops.airflow_compat import versions


def import_errors(database: Connection) -> list[dict[str, Any]]:
    """`filename` and `stacktrace` of each file that does not load."""
    query = "SELECT filename, stacktrace FROM import_error ORDER BY filename"
    return database.cursor(row_factory=dict_row).execute(query).fetchall()


def stuck_tasks(database: Connection) -> list[dict[str, Any]]:
    """`state`, `dag_id`, `queue`, how many `tasks`, and one `task_id` among them."""
    is_current_try = "working_set IS TRUE" if versions.is_at_least(3, 4) else "true"
    query = sql.SQL(Path(__file__).with_name("stuck_tasks.sql").read_text()).format(sql.SQL(is_current_try))
    return database.cursor(row_factory=dict_row).execute(query).fetchall()
