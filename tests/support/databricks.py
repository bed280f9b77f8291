"""Runs a DAG's tasks one try at a time in the test's process, with Airflow's own runner and database."""

import json
import signal
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from support.waiting import wait_until
from support.workspace import VOLUME

# Fails its first `failures` executions, and with `hold` waits until the test releases it.
NOTEBOOK = """
import os, time
for name, default in (("failures", "0"), ("hold", ""), ("day", "")):
    dbutils.widgets.text(name, default)
marks = dbutils.widgets.get("marks")
os.makedirs(marks, exist_ok=True)
execution = len(os.listdir(marks)) + 1
open(f"{marks}/{execution}", "w").close()
while dbutils.widgets.get("hold") and not os.path.exists(dbutils.widgets.get("hold")):
    time.sleep(0.05)
if execution <= int(dbutils.widgets.get("failures")):
    raise RuntimeError(f"execution {execution} went wrong")
dbutils.notebook.exit(dbutils.widgets.get("day"))
"""
NOTEBOOK_PATH = "/Shared/tests/step"


class Scenario:
    """A DAG id of its own, and what the workspace has seen of that DAG."""

    def __init__(self, workspace, dag_id=None):
        self.workspace = workspace
        self.dag_id = dag_id or f"dag_{uuid.uuid4().hex[:8]}"
        self.folder = f"{VOLUME}/{self.dag_id}"
        workspace.notebook(NOTEBOOK_PATH, NOTEBOOK)

    def dag(self, retries=0, **options):
        from airflow.sdk import DAG

        defaults = {"retries": retries, "retry_delay": timedelta(0), "polling_period_seconds": 0.2}
        return DAG(self.dag_id, default_args=defaults, **options)

    def parameters(self, name, failures=0, hold=False):
        held = {"hold": f"{self.folder}/released"} if hold else {}
        return {"marks": f"{self.folder}/{name}", "failures": str(failures), **held}

    def notebook_task(self, name, **behaviour):
        return {"notebook_path": NOTEBOOK_PATH, "base_parameters": self.parameters(name, **behaviour)}

    def notebook(self, name, failures=0, hold=False, **options):
        from stackkit.databricks import DatabricksNotebookOperator

        parameters = self.parameters(name, failures, hold)
        return DatabricksNotebookOperator(
            task_id=name, notebook_path=NOTEBOOK_PATH, notebook_params=parameters, **options
        )

    def release(self):
        self.workspace.upload(f"{self.folder}/released", b"")

    def executions(self):
        rows = self.workspace.executions()
        return [row for row in rows if row["parameters"].get("marks", "").startswith(f"{self.folder}/")]

    def history(self):
        return [(row["task_key"], row["result_state"]) for row in self.executions()]

    def runs(self):
        return [run for run in self.workspace.runs() if run["run_name"].startswith(f"{self.dag_id}.")]

    def wait_for(self, history):
        wait_until(lambda: self.history() == history, lambda: f"{history}, not {self.history()}", interval=0.1)


class DrivenRun:
    """One DAG run. Unlike `dag.test()`, it can stop between tries and be cleared."""

    def __init__(self, dag, day):
        from airflow.models.dagrun import get_or_create_dagrun
        from airflow.serialization.serialized_objects import DagSerialization
        from airflow.settings import Session
        from airflow.utils.types import DagRunTriggeredByType

        self.dag, self.session = dag, Session()
        self.serialized = DagSerialization.deserialize_dag(DagSerialization.serialize_dag(dag))
        created = get_or_create_dagrun(
            dag=self.serialized,
            run_id=f"manual__{day.isoformat()}",
            start_date=day,
            logical_date=day,
            data_interval=(day, day + timedelta(days=1)),
            run_after=day,
            session=self.session,
            conf=None,
            triggered_by=DagRunTriggeredByType.TEST,
            triggering_user_name=None,
        )
        self.session.commit()
        self.id, self.errors = created.id, {}

    @property
    def run(self):
        """Read anew each time: Airflow closes the session that it shares with us."""
        from airflow.models import DagRun

        run = self.session.get(DagRun, self.id)
        run.dag = self.serialized
        return run

    def instance(self, task_id):
        self.session.expire_all()
        return self.run.get_task_instance(task_id, session=self.session)

    def attempt(self, task_id, triggerer=True):
        """One try of a task; returns its state. Without the triggerer it stops at a deferral."""
        ti = self.instance(task_id)
        ti.try_number += 1
        ti.state = "scheduled"
        ti.clear_next_method_args()
        return self._run(ti, triggerer)

    def resume(self, task_id, method, **arguments):
        """Go on with a deferred try, as after its trigger has ended."""
        ti = self.instance(task_id)
        ti.state, ti.next_method, ti.next_kwargs = "scheduled", method, arguments
        return self._run(ti, triggerer=True)

    def replace_stored_state(self, task_id, key, value):
        from airflow.models.task_state_store import TaskStateStoreModel

        for row in self.session.query(TaskStateStoreModel).filter_by(dag_run_id=self.id, task_id=task_id).all():
            if row.key == key:
                row.value = json.dumps(value)
            else:
                self.session.delete(row)
        self.session.commit()

    def _run(self, ti, triggerer):
        from airflow.sdk.definitions.dag import _run_task

        task_id = ti.task_id
        self.session.commit()
        self.outcome = _run_task(ti=ti, task=self.dag.get_task(task_id), run_triggerer=triggerer)
        self.errors[task_id] = str(self.outcome.error)
        return self.instance(task_id).state

    def finish(self):
        """Run whatever Airflow finds ready until the run ends; returns its state."""

        def advance():
            self.session.expire_all()
            ready, _ = self.run.update_state(session=self.session, execute_callbacks=False)
            task_ids = sorted(ti.task_id for ti in ready)
            self.session.commit()
            for task_id in task_ids:
                self.attempt(task_id)
            return self.run.state != "running"

        wait_until(advance, f"{self.dag.dag_id} to end", timeout=300, interval=0.01)
        return self.run.state

    def clear(self, *task_ids):
        from airflow.models.taskinstance import clear_task_instances

        tis = [self.instance(task_id) for task_id in task_ids or self.dag.task_ids]
        clear_task_instances(tis, self.session, dag_run_state="running")
        self.session.commit()

    def mark(self, task_id, state):
        ti = self.instance(task_id)
        ti.state, ti.end_date = state, datetime.now(UTC)
        self.session.commit()

    def xcom(self, task_id, key="return_value"):
        return self.instance(task_id).xcom_pull(task_ids=task_id, key=key, session=self.session)


@pytest.fixture
def register(airflow_db, monkeypatch, tmp_path):
    """Makes a DAG known to the test database, without parsing the repository's other DAGs."""
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db

    (empty := tmp_path / "no_dags").mkdir()
    bundle = {"classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "name": "dags-folder"}
    bundles = json.dumps([bundle | {"kwargs": {"path": str(empty)}}])
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", bundles)

    def register(dag):
        DagBundlesManager().sync_bundles_to_db()
        bag = DagBag(empty, collect_dags=False)
        dag.relative_fileloc = f"{dag.dag_id}.py"
        bag.bag_dag(dag)
        sync_bag_to_db(bag, "dags-folder", None)
        return dag

    handler = signal.getsignal(signal.SIGTERM)  # Airflow's task runner leaves its own behind.
    yield register
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def drive(register):
    """A function from a DAG to a DrivenRun of it, for a day of March 2013."""
    return lambda dag, day=1: DrivenRun(register(dag), datetime(2013, 3, day, tzinfo=UTC))


@pytest.fixture
def scenario(workspace):
    yield (scenario := Scenario(workspace))
    workspace.heal()
    scenario.release()
