"""The stand-in's files and notebooks, its refusals, and the faults that tests can ask for."""

import io
import uuid

import pytest
from databricks.sdk import errors
from databricks.sdk.service.workspace import ImportFormat, Language, ObjectType

from support.waiting import wait_until
from support.workspace import CLUSTER, VOLUME, Workspace, WorkspaceError, notebook_task

VERSIONS = "/api/2.1/clusters/spark-versions"
TASK = notebook_task("a", "/Shared/absent")


def test_files_round_trip(workspace):
    files, folder = workspace.sdk().files, f"{VOLUME}/round trip #1 é"
    content = bytes(range(256)) * 80_000  # More than any other request may carry.
    files.upload(f"{folder}/a", io.BytesIO(content))
    files.upload(f"{folder}/a.gz", io.BytesIO(b"another file"))
    files.create_directory(f"{folder}/inner")

    assert files.download(f"{folder}/a").contents.read() == content
    assert int(files.get_metadata(f"{folder}/a").content_length) == len(content)
    listed = [(entry.name, entry.is_directory) for entry in files.list_directory_contents(folder, page_size=2)]
    assert listed == [("a", False), ("a.gz", False), ("inner", True)]
    with pytest.raises(errors.AlreadyExists):
        files.upload(f"{folder}/a", io.BytesIO(b""), overwrite=False)
    with pytest.raises(errors.BadRequest, match="not empty"):
        files.delete_directory(folder)

    files.delete(f"{folder}/a")
    files.delete_directory(f"{folder}/inner")
    assert [entry.name for entry in files.list_directory_contents(folder)] == ["a.gz"]
    with pytest.raises(errors.NotFound):
        files.download(f"{folder}/a")


def test_notebooks_round_trip(workspace):
    api, source = workspace.sdk().workspace, b"# Databricks notebook source\nprint('\xc3\xa9')\n"
    with pytest.raises(errors.ResourceDoesNotExist, match="parent"):
        api.upload("/Shared/trip/one", source, language=Language.PYTHON)
    api.mkdirs("/Workspace/Shared/trip")
    api.upload("/Shared/trip/one", source, language=Language.PYTHON)
    api.upload("/Shared/trip/two.py", source, format=ImportFormat.AUTO)

    assert api.download("/Shared/trip/one").read() == source
    assert api.get_status("/Shared/trip/two").object_type == ObjectType.NOTEBOOK
    assert [each.path for each in api.list("/Shared/trip")] == ["/Shared/trip/one", "/Shared/trip/two"]
    with pytest.raises(errors.ResourceAlreadyExists):
        api.upload("/Shared/trip/one", source, language=Language.PYTHON)
    with pytest.raises(errors.BadRequest, match="does not support"):
        api.upload("/Shared/trip/three", b"select 1", language=Language.SQL)
    with pytest.raises(errors.BadRequest, match="10 MB"):
        api.upload("/Shared/trip/big", b"#" * (10 * 1024 * 1024 + 1), language=Language.PYTHON)

    api.delete("/Shared/trip", recursive=True)
    with pytest.raises(errors.ResourceDoesNotExist):
        api.get_status("/Shared/trip")


@pytest.mark.parametrize("path", ["/../outside", "/Shared/../../outside", "relative", "/a\0b", "/" + "x" * 300])
def test_a_bad_workspace_path_is_refused(workspace, path):
    with pytest.raises(WorkspaceError, match="400 INVALID_PARAMETER_VALUE"):
        workspace.post("/api/2.0/workspace/mkdirs", path=path)


@pytest.mark.parametrize("path", [f"{VOLUME}/../../../../outside", "/tmp/outside", "/Volumes/main/x", VOLUME])
def test_a_file_outside_a_volume_is_refused(workspace, path):
    with pytest.raises(WorkspaceError, match="400 INVALID_PARAMETER_VALUE"):
        workspace.upload(path, b"x")


def test_a_link_that_a_notebook_left_is_not_followed_out_of_the_volumes(workspace):
    source = f"import os; os.symlink('/tmp', '{VOLUME}/link')"
    workspace.finish(workspace.submit(notebook_task("a", workspace.notebook("/Shared/link", source))))

    with pytest.raises(WorkspaceError, match="leads out"):
        workspace.upload(f"{VOLUME}/link/outside", b"x")


@pytest.mark.parametrize("path", [VERSIONS, "/standin/executions", "/standin/faults", "/api/2.0/absent"])
@pytest.mark.parametrize("token", ["", "wrong"])
def test_the_token_is_required(workspace, path, token):
    with pytest.raises(WorkspaceError, match="401 UNAUTHENTICATED"):
        Workspace(workspace.url, token).get(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"tasks": [{"task_key": "a", "spark_jar_task": {"main_class_name": "A"}}]},
            "support spark_jar_task",
        ),
        ({"tasks": [TASK | {"libraries": [{"pypi": {"package": "x"}}]}]}, "takes no libraries"),
        ({"tasks": [TASK | {"libraries": [{"whl": "x"}], "existing_cluster_id": "local-shared"}]}, "support libraries"),
        ({"schedule": {"quartz_cron_expression": "0 0 * * * ?"}}, "support a schedule"),
        ({"email_notifications": {"on_failure": ["a@example.com"]}}, "support on_failure"),
        ({"tasks": [notebook_task("a", "/x", {"v": "{{tasks.b.values.v}}"})]}, "support the dynamic value"),
        ({"tasks": [TASK | {"existing_cluster_id": "other"}]}, "Cluster other does not exist"),
        ({"tasks": [TASK | {"job_cluster_key": "other"}]}, "which the job lacks"),
        ({"tasks": [TASK | {"new_cluster": CLUSTER, "job_cluster_key": "x"}]}, "Keep one"),
        ({"tasks": [TASK | {"new_cluster": {"num_workers": 1}}]}, "spark_version"),
        ({"tasks": [TASK | {"task_key": "group.task"}]}, "letters, digits"),
        ({"tasks": [TASK, TASK]}, "used twice"),
        ({"tasks": [notebook_task("a", "/x", after=["b"])]}, "which the job lacks"),
        ({"tasks": [notebook_task("a", "/x", after=["a"])]}, "cycle"),
        ({"tasks": [notebook_task(f"t{number}", "/x") for number in range(1001)]}, "at most 1000"),
        ({"tasks": "a"}, "must be a list"),
        ({"max_concurrent_runs": "many"}, "whole number"),
    ],
)
def test_a_job_that_cannot_run_as_written_is_refused(workspace, settings, message):
    with pytest.raises(WorkspaceError, match=f"^400 .*{message}"):
        workspace.post("/api/2.2/jobs/create", **settings)


def test_other_apis_get_an_error_that_the_sdk_understands(workspace):
    with pytest.raises(errors.NotFound, match=r"does not support GET .*/sql/warehouses"):
        list(workspace.sdk().warehouses.list())
    with pytest.raises(WorkspaceError, match="MALFORMED_REQUEST"):
        workspace.call("POST", "/api/2.2/jobs/create", b"{")


def test_a_fault_answers_a_number_of_requests_to_its_path(workspace):
    with workspace.failing(429, path="spark-versions", count=2, retry_after=1):
        workspace.get("/api/2.2/jobs/list")
        with pytest.raises(WorkspaceError, match="429 REQUEST_LIMIT_EXCEEDED") as refused:
            workspace.get(VERSIONS)
        assert refused.value.headers["Retry-After"] == "1"

        assert workspace.sdk().clusters.spark_versions().versions  # The SDK tries again.
        assert [fault["hits"] for fault in workspace.faults()] == [2]


def test_a_timed_fault_ends_by_itself(workspace):
    def answers():
        try:
            return workspace.get(VERSIONS)
        except WorkspaceError as error:
            assert error.status == 503

    with workspace.failing(503, seconds=2):
        wait_until(answers, "the fault to end")
        assert workspace.faults()[0]["hits"]


def test_a_lost_reply_leaves_a_run_and_a_refusal_does_not(workspace):
    name = str(uuid.uuid4())
    workspace.fail(503, path="runs/submit", count=1)
    workspace.lose_reply("runs/submit")

    for status, runs in (("503", 0), ("504", 1)):
        with pytest.raises(WorkspaceError, match=status):
            workspace.submit(TASK, run_name=name)
        assert sum(run["run_name"] == name for run in workspace.runs()) == runs
    workspace.heal()
