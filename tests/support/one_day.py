"""Runs a DAG for one day in this process, as if what it waits for were done."""

import json
from datetime import UTC, datetime, time
from pathlib import Path

import pytest


def run_day(dag, day):
    """Needs the `airflow_db` fixture. Returns the finished run."""
    bundle = {
        "name": dag.dag_id,
        "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle",
        "kwargs": {"path": str(Path(dag.fileloc).parent)},
    }
    with pytest.MonkeyPatch.context() as patch:
        # Otherwise every call parses all of dags/.
        patch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", json.dumps([bundle]))
        patch.setattr(dag, "deadline", None)  # With one, Airflow 3.3.2's dag.test() crashes on success.
        for task in dag.tasks:
            patch.setattr(task, "retries", 0)
        return dag.test(logical_date=datetime.combine(day, time(), UTC), mark_success_pattern="wait_for_.*")
