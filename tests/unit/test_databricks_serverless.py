"""What a job becomes on serverless compute."""

import pytest
from airflow.sdk.exceptions import AirflowFailException
from databricks.sdk.service.jobs import JobSettings

from stackkit.databricks import cluster, serverless

NOTEBOOK = {"notebook_task": {"notebook_path": "/a"}}
PACKAGES = [{"pypi": {"package": "polars==1.0"}}, {"whl": "/Volumes/a.whl"}, {"requirements": "/Volumes/r.txt"}]


def test_b4_libraries_become_an_environment():
    on_cluster = {"task_key": "e", **NOTEBOOK, "libraries": PACKAGES, "existing_cluster_id": "1"}
    job = {
        "tasks": [
            {"task_key": "a", **NOTEBOOK, "libraries": PACKAGES},
            {"task_key": "b", **NOTEBOOK, "libraries": PACKAGES},
            {"task_key": "c", **NOTEBOOK, "libraries": []},
            {"task_key": "d", "spark_python_task": {"python_file": "/d.py"}},
            dict(on_cluster),
        ]
    }

    serverless.adapt_tasks(job, "4")

    assert JobSettings.from_dict(job).as_dict()["tasks"] == job["tasks"]  # Databricks' SDK knows every field.
    specs = {each.environment_key: each.spec for each in JobSettings.from_dict(job).environments}
    *adapted, untouched = job["tasks"]
    wanted = ["polars==1.0", "/Volumes/a.whl", "-r /Volumes/r.txt"]
    used = [specs.get(task.get("environment_key")) for task in adapted]
    assert [spec and (spec.environment_version, spec.dependencies or []) for spec in used] == [
        *[("4", wanted)] * 2,
        None,
        ("4", []),
    ]
    assert len(specs) == 2 and untouched == on_cluster
    assert all("libraries" not in task and task["disable_auto_optimization"] for task in adapted)


@pytest.mark.parametrize(
    "fields",
    [
        {"libraries": [{"maven": {"coordinates": "a:b:1"}}]},
        {"libraries": [{"pypi": {"package": "ours", "repo": "https://packages.example"}}]},
        {"libraries": PACKAGES, "environment_key": "mine"},
    ],
)
def test_b4_a_library_that_cannot_be_carried_over_is_refused(fields):
    with pytest.raises(AirflowFailException, match="Serverless compute"):
        serverless.adapt_tasks({"tasks": [{"task_key": "a", **NOTEBOOK, **fields}]}, "4")


def test_settings_that_only_choose_machines_may_be_dropped():
    serverless.refuse_lost_settings(cluster(2, runtime_engine="PHOTON", spark_conf={}))
    with pytest.raises(AirflowFailException, match="init_scripts"):
        serverless.refuse_lost_settings(cluster(2, init_scripts=[{"volumes": {"destination": "/Volumes/a.sh"}}]))
