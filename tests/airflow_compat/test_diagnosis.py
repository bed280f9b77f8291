"""What `stack doctor` reads from Airflow's tables, from the query to the finding."""

import io
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db
from airflow.models import Trigger
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from stackctl.doctor import running
from stackops.operator_tools.diagnose import diagnose
from support.metadata import BUNDLE


@pytest.fixture
def deployment(metadata):
    def tool(name, question, **_):
        assert name == "diagnose"
        with redirect_stdout(io.StringIO()) as printed:
            diagnose(metadata.url, question)
        return SimpleNamespace(stdout=printed.getvalue())

    with DAG("etl") as dag:
        for task_id in ("working", "waiting", "unserved", "silent", "no_pool", "unwatched", "retried"):
            BashOperator(task_id=task_id, bash_command="true", retries=1)
    metadata.add_dag(dag)
    return SimpleNamespace(tool=tool)


def test_only_tasks_that_nothing_moves_on_are_stuck(metadata, deployment):
    now = datetime.now(UTC)
    long_ago = now - timedelta(hours=1)
    run = metadata.add_run("etl", None, "running", run_type="manual")
    metadata.set_task(run, "working", "running", last_heartbeat_at=now)
    metadata.set_task(run, "waiting", "queued", queued_dttm=long_ago)
    metadata.set_task(run, "retried", "running", last_heartbeat_at=long_ago)
    metadata.retry(run, "retried")
    assert [each.what for each in running.stuck_tasks(deployment)] == ["none"]

    metadata.session.add(trigger := Trigger("a.B", {}, created_date=long_ago))
    metadata.session.commit()
    metadata.set_task(run, "unwatched", "deferred", trigger_id=trigger.id)
    metadata.set_task(run, "unserved", "queued", queue="gpu", queued_dttm=long_ago)
    metadata.set_task(run, "silent", "running", queue="heavy", last_heartbeat_at=long_ago)
    metadata.set_task(run, "no_pool", "scheduled", pool="absent", scheduled_dttm=long_ago)
    stuck = {"deferred": "unwatched", "queued": "unserved", "running": "silent", "scheduled": "no_pool"}
    findings = list(running.stuck_tasks(deployment))
    assert [each.what for each in findings] == [
        f"etl has 1 stuck in the state {state}, such as {task_id}." for state, task_id in stuck.items()
    ]
    assert "the queue gpu" in findings[1].fix


def test_a_file_that_does_not_load_is_named_with_its_error(metadata, deployment, tmp_path):
    assert [each.what for each in running.import_errors(deployment)] == ["none"]
    (tmp_path / "broken.py").write_text("raise KeyError('region')")
    sync_bag_to_db(DagBag(tmp_path, bundle_path=tmp_path, bundle_name=BUNDLE), BUNDLE, None)
    assert [each.what for each in running.import_errors(deployment)] == ["dags/broken.py: KeyError: 'region'"]
