"""Runs a twin in the test's own process."""

import json
from datetime import UTC, datetime

import pytest

DAY = datetime(2014, 3, 5, tzinfo=UTC)


@pytest.fixture
def run_twin(airflow_db, monkeypatch, tmp_path):
    """A function from a twin to (the run's state, each task's state), with `task[index]` for mapped ones."""
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.dag_processing.dagbag import DagBag, sync_bag_to_db

    from stackkit.twins.isolation import BACKEND, BACKEND_SETTING

    # `dag.test()` parses its whole bundle each time, so it gets an empty one.
    (empty := tmp_path / "no_dags").mkdir()
    bundle = {"classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "name": "dags-folder"}
    bundles = json.dumps([bundle | {"kwargs": {"path": str(empty)}}])
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST", bundles)
    monkeypatch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "0")
    monkeypatch.setenv(BACKEND_SETTING, BACKEND)

    def run(twin, *others, day=DAY, **options):
        DagBundlesManager().sync_bundles_to_db()
        bag = DagBag(empty, collect_dags=False)
        for dag in (twin, *others):
            dag.relative_fileloc = f"{dag.dag_id}.py"
            dag.validate()
            bag.bag_dag(dag)
        sync_bag_to_db(bag, "dags-folder", None)
        result = twin.test(logical_date=day, **options)
        states = {
            f"{ti.task_id}[{ti.map_index}]" if ti.map_index >= 0 else ti.task_id: ti.state
            for ti in result.get_task_instances()
        }
        return result.state, states

    return run
