import pytest
from airflow import settings
from airflow.configuration import conf
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.sdk.configuration import conf as conf_of_tasks

from stackops.airflow_compat import dags_folder


@pytest.fixture
def restored():
    before = settings.DAGS_FOLDER
    yield
    dags_folder.use(before)


def test_a_tasks_bundle_and_the_configuration_follow(restored, tmp_path):
    manager = DagBundlesManager()
    for folder in (tmp_path / "one", tmp_path / "two"):
        dags_folder.use(str(folder))
        assert manager.get_bundle("dags-folder").path == folder
        assert conf.get("core", "dags_folder") == conf_of_tasks.get("core", "dags_folder") == str(folder)
