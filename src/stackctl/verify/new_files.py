"""Waits for a pipeline's files that Airflow has not read yet. After a start, or with dbt, that takes a while."""

import time
from typing import Any

from stackctl import docker
from stackctl.stack import Stack
from stackctl.verify.loading import PARSING_SECONDS
from stackkit import settings

Listed = list[dict[str, Any]]


def wait_until_read(stack: Stack, dag_id: str) -> None:
    """Only for files that are named as `stack new` names them. What is wrong with one is for the next step to say."""
    names = (f"{dag_id}/{dag_id}_dag.py", f"{dag_id}/{dag_id}_twin_dag.py")
    files = {name for name in names if (stack.root / "dags" / name).is_file()}
    if not files or not settings.get("LOAD_TWINS", stack.settings):
        return
    processor = stack.container("airflow-dag-processor")
    started = docker.run("inspect", "--format={{.State.StartedAt}}", processor.id).stdout
    deadline, told = time.monotonic() + PARSING_SECONDS, False
    while time.monotonic() < deadline:
        known, errors = stack.api.all("/dags", "dags"), stack.api.all("/importErrors", "import_errors")
        if not (waiting := unread(files, known, errors, started)):
            return
        if not told:
            print(f"Waiting for Airflow to read dags/{min(waiting)}")
            told = True
        time.sleep(1)


def unread(files: set[str], dags: Listed, import_errors: Listed, started: str) -> set[str]:
    """An error from before the DAG processor started may be one that the restart has cured."""
    seconds = len("2000-01-01T00:00:00")
    failed = {error["filename"] for error in import_errors if error["timestamp"][:seconds] >= started[:seconds]}
    return files - {dag["relative_fileloc"] for dag in dags} - failed
