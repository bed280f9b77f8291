"""The stand-in as a service: its settings, its health check and its restarts."""

import json

import pytest

from support.containers import Container, container, docker, image
from support.waiting import wait_until
from support.workspace import CLUSTER, GATED, VOLUME, WorkspaceError, notebook_task, running_workspace

pytestmark = pytest.mark.servers


def health_check():
    return json.loads(docker("inspect", image("databricks")))[0]["Config"]["Healthcheck"]["Test"][1:]


def test_runs_in_flight_end_after_a_crash_and_nothing_is_forgotten():
    with running_workspace(DATABRICKS_MAX_NOTEBOOKS="1") as workspace:
        gate = f"{VOLUME}/gate"
        task = notebook_task("a", workspace.notebook("/Shared/gated", GATED), {"gate": gate})
        workspace.upload(f"{VOLUME}/kept", b"kept")
        job_id = workspace.post("/api/2.2/jobs/create", tasks=[task | {"new_cluster": CLUSTER}])["job_id"]
        jobs = workspace.sdk().jobs
        executing, queued = (jobs.run_now(job_id, idempotency_token=token).run_id for token in "ab")
        wait_until(workspace.executions, "the first notebook to execute", interval=0.1)
        waiting = workspace.submit(task)
        wait_until(
            lambda: "another notebook" in workspace.run(waiting)["tasks"][0]["state"]["state_message"],
            "a task to wait for the only slot",
            interval=0.1,
        )

        workspace.crash()
        workspace.upload(gate, b"")

        results = [workspace.finish(run)["state"]["result_state"] for run in (executing, queued, waiting)]
        assert results == ["FAILED", "SUCCESS", "SUCCESS"]
        assert "restarted" in jobs.get_run_output(executing).error
        assert jobs.run_now(job_id, idempotency_token="a").run_id == executing
        assert workspace.download(f"{VOLUME}/kept") == b"kept"
        assert [bool(cluster["stop_time"]) for cluster in workspace.clusters()] == [True, True]
        with pytest.raises(WorkspaceError, match="has one task"):
            workspace.post("/api/2.2/jobs/runs/repair", run_id=executing, rerun_all_failed_tasks=True)


def test_it_is_healthy_and_not_root(workspace):
    service = Container(workspace.container_id)

    service.exec(*health_check())

    assert service.exec("id", "--user") != "0"
    assert service.exec("id", "--group") == "0"


def test_with_a_real_workspace_it_is_healthy_and_serves_nothing():
    with container(image("databricks"), env={"DATABRICKS_HOST": "workspace.invalid"}) as service:
        wait_until(lambda: "serves nothing" in docker("logs", service.id), "the notice", interval=0.1)

        service.exec(*health_check())
        with pytest.raises(AssertionError, match="Connection refused"):
            service.exec("env", "DATABRICKS_HOST=", *health_check())


def test_it_does_not_start_without_a_token():
    with pytest.raises(AssertionError, match="Cannot read the API token"):
        docker("run", "--rm", image("databricks"), timeout=60)
