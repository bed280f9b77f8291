"""What is read from a Databricks connection. Nothing here opens a socket."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
import requests
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from stackkit import create_test_dag
from stackkit.databricks import SHARED_CLUSTER, DatabricksNotebookOperator, cluster, job_cluster
from stackkit.databricks.compute import complete
from stackkit.databricks.consent import PAID_CLUSTERS, is_sample, require_consent
from stackkit.databricks.hook import WorkspaceHook, pause
from stackops.errors import Problem
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault
from support.isolation import ROOT

EXTRAS = {
    "node_type": "m5",
    "runtime": "17",
    "existing_cluster_id": "c1",
    "notebook_folder": "/Team/",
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


def written_in(folder, **options):
    dag = DAG("any", **options)
    dag.fileloc = str(ROOT / "dags" / folder / "any_dag.py")
    return dag


def test_h7_a_users_tag_does_not_make_a_sample_and_a_twin_of_a_sample_is_one():
    assert not is_sample(written_in("laboratory", tags=["sample"]))
    assert not is_sample(written_in("samples/mine"))
    twin = create_test_dag(written_in("samples/a", tags=["sample"]))
    twin.fileloc = str(ROOT / "dags/my_twin_dag.py")  # As Airflow sets it.
    assert is_sample(twin)


@pytest.mark.parametrize(
    "edit",
    [REAL, {"host": "workspace.example"}, {"extras": {"host": "workspace.example"}}, {"schema": "https"}],
)
def test_an_edited_connection_is_paid_although_its_extras_remain(hook, monkeypatch, edit):
    sample = written_in("samples/a", tags=["sample"])
    require_consent(sample, hook())
    require_consent(DAG("mine"), hook(**edit))

    monkeypatch.setenv(PAID_CLUSTERS, "false")
    with pytest.raises(AirflowFailException, match=PAID_CLUSTERS):
        require_consent(sample, hook(**edit))

    monkeypatch.setenv(PAID_CLUSTERS, "true")
    require_consent(sample, hook(**edit))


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
    done = complete(given := job(), hook(), DAG("sales"), [])

    assert given == job()
    assert [shared["new_cluster"] for shared in done["job_clusters"]] == [
        cluster(2, node_type_id="m5", spark_version="17"),
        cluster(1, node_type_id="g5", spark_version="17"),
    ]
    paths = [task["notebook_task"]["notebook_path"] for task in done["tasks"]]
    assert paths == ["/Team/sales/a/b", "a/b", "/c"]
    assert done["tasks"][2]["existing_cluster_id"] == "c1"


def test_serverless_keeps_only_clusters_that_the_dag_chose(hook):
    done = complete(job(), hook({"serverless": "true"}), DAG("sales"), [])

    assert [shared["job_cluster_key"] for shared in done["job_clusters"]] == ["gpu"]
    assert [sorted(task) for task in done["tasks"]] == [
        ["disable_auto_optimization", "notebook_task"],
        ["job_cluster_key", "notebook_task"],
        ["disable_auto_optimization", "notebook_task"],
    ]


@pytest.mark.parametrize(
    "lost", [{"spark_env_vars": {"A": "1"}}, {"spark_conf": {"spark.sql.session.timeZone": "CET"}}]
)
def test_b4_serverless_refuses_a_cluster_whose_settings_it_would_drop(hook, lost):
    with pytest.raises(AirflowFailException, match=f"{next(iter(lost))} would not apply"):
        complete({"job_clusters": [job_cluster("a", 1, **lost)]}, hook({"serverless": True}), DAG("sales"), [])


def test_b2_every_run_has_a_time_limit_which_the_dag_can_raise(hook):
    def limit(settings, extras=None, **follower):
        followers = [DatabricksNotebookOperator(task_id="a", notebook_path="/a", **follower)]
        return complete(job() | settings, hook(extras), DAG("sales"), followers).get("timeout_seconds")

    assert limit({}) == 24 * 3600
    assert limit({}, {"longest_run_hours": 0.5}) == 1800
    assert limit({}, execution_timeout=timedelta(days=2)) == 48 * 3600
    assert limit({"tasks": [{"timeout_seconds": "100000"}]}) == 100_000
    assert (limit({"timeout_seconds": 0}), limit({"continuous": {}})) == (0, None)


def test_outside_the_stack_the_connection_must_name_its_owner(hook, monkeypatch, tmp_path):
    monkeypatch.setattr("stackkit.databricks.hook.FIRST_START", first_start := tmp_path / "first_start")
    with pytest.raises(AirflowFailException, match="has no 'stack_id'"):
        assert hook().job_owner
    first_start.write_text('{"id": "a1b2c3"}')
    assert (hook().job_owner, hook({"stack_id": "mine"}).job_owner) == ("a1b2c3", "mine")


def test_b6_a_service_principal_in_the_settings_becomes_the_connection():
    def connection(**settings):
        vault = Vault(settings={"DATABRICKS_HOST": "https://workspace.example", **settings})
        vault.secrets["databricks_token"] = "generated"
        return endpoints._databricks(vault)["databricks_default"]

    found = connection(DATABRICKS_CLIENT_ID="id", DATABRICKS_CLIENT_SECRET="secret")
    assert (found["login"], found["password"], found["extra"]) == ("id", "secret", {"service_principal_oauth": True})
    with pytest.raises(Problem, match="DATABRICKS_CLIENT_SECRET"):
        connection(DATABRICKS_CLIENT_ID="id")


def test_a_missing_extra_is_named(hook):
    with pytest.raises(AirflowFailException, match="under_test has no 'node_type'"):
        complete(job(), hook({"node_type": ""}), DAG("sales"), [])


def test_retry_after_sets_the_pause():
    def after(**headers):
        error = requests.HTTPError(response=SimpleNamespace(headers=headers))
        return pause(SimpleNamespace(attempt_number=1, outcome=SimpleNamespace(exception=lambda: error)))

    assert after(**{"Retry-After": "42"}) == 42
    assert 0.5 <= after() <= 1
