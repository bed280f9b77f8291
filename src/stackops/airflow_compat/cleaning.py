"""Removing old metadata, with Airflow's `db clean`."""

import re
import subprocess
import sys
from datetime import datetime

from sqlalchemy import text
from sqlalchemy.orm import Session

from stackops.errors import Problem

# `db clean` removes a DAG whose file has long been gone, but keeps its last run and the tasks that never started.
# Those refer to the DAG's versions, so it would fail on them every day.
RUNS_OF_GONE_DAGS = text(
    "DELETE FROM dag_run WHERE dag_id IN (SELECT dag_id FROM dag WHERE last_parsed_time < :before)"
)


def clean_metadata(session: Session, before: datetime) -> None:
    """Commits."""
    session.execute(RUNS_OF_GONE_DAGS, {"before": before})
    session.commit()
    command = [sys.executable, "-m", "airflow", "db", "clean", "--yes", "--skip-archive", "--error-on-cleanup-failure"]
    done = subprocess.run([*command, "--clean-before-timestamp", before.isoformat()], capture_output=True, text=True)
    if done.returncode:
        print(done.stdout, done.stderr, file=sys.stderr)  # It can quote rows, so it stays out of the alert.
        errors = re.findall(r"(?m)^[\w.]+Error: .*", done.stdout + done.stderr)
        raise Problem(
            f"`airflow db clean` failed. {''.join(errors[-1:])}\nThe rest is in `docker compose logs airflow-keeper`."
        )
