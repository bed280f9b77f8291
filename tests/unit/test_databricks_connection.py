"""What is read from a Databricks connection. Nothing here opens a socket."""

import json
from types import SimpleNamespace

import pytest
import requests
from airflow.providers.databricks.operators import databricks as provider
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from stackkit.airflow_compat import databricks_provider
from stackkit.databricks import SHARED_CLUSTER, DatabricksNotebookOperator, cluster, job_cluster
from stackkit.databricks.compute import complete
from stackkit.databricks.hook import PAID_CLUSTERS, WorkspaceHook, pause

EXTRAS = {
    "node_type": "m5",
    "runtime": "17",
    "existing_cluster_id": "c1",
    "standin_url": "http://localhost:81",
}
REAL = {"host": "workspace.example", "schema": None, "port": None}


@pytest.fixture
def hook(monkeypatch):
    def make(extras=None, **fields):
        standin = {"conn_type": "databricks", "host": "databricks", "port": 8000, "schema": "http"}
        connection = standin | fields | {"extra": EXTRAS | (extras or {})}
        monkeypatch.setenv("AIRFLOW_CONN_UNDER_TEST", json.dumps(connection))
        return WorkspaceHook("under_test")

    monkeypatch.delenv(PAID_CLUSTERS, raising=False)
    return make


@pytest.mark.parametrize(
    "edit",
    [REAL, {"host": "workspace.example"}, {"extras": {"host": "workspace.example"}}, {"schema": "https"}],
)
def test_an_edited_connection_is_paid_although_its_extras_remain(hook, monkeypatch, edit):
    sample = DAG("sample", tags=["sample"])
    hook().require_consent(sample)
    hook(**edit).require_consent(DAG("mine"))

    monkeypatch.setenv(PAID_CLUSTERS, "false")
    with pytest.raises(AirflowFailException, match=PAID_CLUSTERS):
        hook(**edit).require_consent(sample)

    monkeypatch.setenv(PAID_CLUSTERS, "true")
    hook(**edit).require_consent(sample)


def job():
    return {
        "job_clusters": [job_cluster("small", 2), job_cluster("gpu", 1, node_type_id="g5")],
        "tasks": [
            {"job_cluster_key": "small", "notebook_task": {"notebook_path": "a/b"}},
            {"job_cluster_key": "gpu", "notebook_task": {"notebook_path": "a/b", "source": "GIT"}},
            {"existing_cluster_id": SHARED_CLUSTER, "notebook_task": {"notebook_path": "/c"}},
        ],
    }


def test_the_connection_fills_in_what_the_dag_leaves_open(hook):
    done = complete(given := job(), hook(), "sales")

    assert given == job()
    assert [shared["new_cluster"] for shared in done["job_clusters"]] == [
        cluster(2, node_type_id="m5", spark_version="17"),
        cluster(1, node_type_id="g5", spark_version="17"),
    ]
    paths = [task["notebook_task"]["notebook_path"] for task in done["tasks"]]
    assert paths == ["/Shared/airflow/sales/a/b", "a/b", "/c"]
    assert done["tasks"][2]["existing_cluster_id"] == "c1"


def test_serverless_keeps_only_clusters_that_the_dag_chose(hook):
    done = complete(job(), hook({"serverless": "true"}), "sales")

    assert [shared["job_cluster_key"] for shared in done["job_clusters"]] == ["gpu"]
    assert [sorted(task) for task in done["tasks"]] == [
        ["notebook_task"],
        ["job_cluster_key", "notebook_task"],
        ["notebook_task"],
    ]


def test_a_missing_extra_is_named(hook):
    with pytest.raises(AirflowFailException, match="under_test has no 'node_type'"):
        complete(job(), hook({"node_type": ""}), "sales")


def test_retry_after_sets_the_pause():
    def after(**headers):
        error = requests.HTTPError(response=SimpleNamespace(headers=headers))
        return pause(SimpleNamespace(attempt_number=1, outcome=SimpleNamespace(exception=lambda: error)))

    assert after(**{"Retry-After": "42"}) == 42
    assert 0.5 <= after() <= 1


def test_the_providers_private_names_are_still_there(hook):
    operator = DatabricksNotebookOperator(task_id="a", notebook_path="/a", max_retries=2)
    submit = provider.DatabricksSubmitRunOperator(task_id="b", run_name="b")

    assert hook().address == "http://databricks:8000"
    assert hook().is_transient(requests.ConnectionError())
    assert databricks_provider.task_settings(operator).keys() >= {"notebook_task", "max_retries"}
    assert databricks_provider.submit_request(submit, {}) == {"run_name": "b"}
    assert databricks_provider.RUN_IF["all_done"] == "ALL_DONE"
    assert hasattr(provider.DatabricksCreateJobsOperator, "_hook")
