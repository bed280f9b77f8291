"""The life cycle of jobs and runs on the stand-in, driven by Databricks' SDK."""

import uuid

import pytest
from databricks.sdk import errors

from support.waiting import wait_until
from support.workspace import CLUSTER, GATED, VOLUME, notebook_task

FAILS_ON_REQUEST = "assert dbutils.widgets.getAll().get('fail') != 'yes'"


@pytest.fixture(scope="module")
def jobs(workspace):
    workspace.notebook("/Shared/runs/quick", FAILS_ON_REQUEST)
    workspace.notebook("/Shared/runs/gated", GATED)
    return workspace.sdk().jobs


@pytest.fixture
def gate(workspace):
    """A file that gated notebooks wait for."""
    path = f"{VOLUME}/gates/{uuid.uuid4()}"
    yield path
    workspace.upload(path, b"")


def quick(key, fail="no", **fields):
    return notebook_task(key, "/Shared/runs/quick", {"fail": fail}, **fields)


def gated(key, gate, **fields):
    return notebook_task(key, "/Shared/runs/gated", {"gate": gate}, **fields)


def create(workspace, *tasks, **fields):
    return workspace.post("/api/2.2/jobs/create", tasks=tasks, **fields)["job_id"]


def state(run):
    return run["state"].get("result_state") or run["state"]["life_cycle_state"]


def states(run):
    return {task["task_key"]: state(task) for task in run["tasks"]}


def wait_for(workspace, run_id, **expected):
    wait_until(lambda: states(workspace.run(run_id)) == expected, f"tasks to be {expected}", interval=0.1)


def test_dependent_tasks_share_one_start_of_their_job_cluster(workspace, jobs, gate):
    job_id = create(
        workspace,
        gated("a", gate, job_cluster_key="small"),
        quick("b", after=["a"], job_cluster_key="small"),
        quick("c", after=["b"], existing_cluster_id="local-shared"),
        job_clusters=[{"job_cluster_key": "small", "new_cluster": CLUSTER | {"num_workers": "2"}}],
    )
    run_id = jobs.run_now(job_id).run_id
    wait_for(workspace, run_id, a="RUNNING", b="BLOCKED", c="BLOCKED")
    assert [cluster["stop_time"] for cluster in workspace.clusters(run_id=run_id)] == [None]

    workspace.upload(gate, b"")

    assert state(workspace.finish(run_id)) == "SUCCESS"
    (cluster,) = workspace.clusters(run_id=run_id)
    a, b, c = workspace.executions(run_id=run_id)
    assert (cluster["job_cluster_key"], cluster["num_workers"]) == ("small", 2)
    assert [row["cluster_id"] for row in (a, b, c)] == [cluster["cluster_id"]] * 2 + ["local-shared"]
    assert cluster["start_time"] < a["start_time"] <= a["end_time"] <= b["start_time"] <= cluster["stop_time"]


def test_runs_beyond_the_limit_queue_in_order_with_their_own_parameters(workspace, jobs, gate):
    job_id = create(workspace, gated("a", gate))
    run_ids = [jobs.run_now(job_id, notebook_params={"day": day}).run_id for day in "123"]
    assert [state(workspace.run(run_id)) for run_id in run_ids] == ["RUNNING", "QUEUED", "QUEUED"]
    unqueued = workspace.post("/api/2.2/jobs/run-now", job_id=job_id, queue={"enabled": False})["run_id"]
    assert workspace.run(unqueued)["state"]["life_cycle_state"] == "SKIPPED"

    workspace.upload(gate, b"")

    assert [state(workspace.finish(run_id)) for run_id in run_ids] == ["SUCCESS"] * 3
    assert [row["parameters"]["day"] for row in workspace.executions(job_id=job_id)] == list("123")


def test_a_repair_runs_only_what_failed_on_a_new_cluster(workspace, jobs):
    job_id = create(
        workspace,
        quick("a"),
        quick("b", fail="yes", after=["a"], new_cluster=CLUSTER),
        quick("c", after=["b"]),
    )
    run_id = jobs.run_now(job_id).run_id
    assert states(workspace.finish(run_id)) == {"a": "SUCCESS", "b": "FAILED", "c": "UPSTREAM_FAILED"}

    repair = jobs.repair_run(run_id, rerun_all_failed_tasks=True, notebook_params={"fail": "no"})
    first = repair.response.repair_id

    assert state(workspace.finish(run_id)) == "SUCCESS"
    assert [row["task_key"] for row in workspace.executions(run_id=run_id)] == list("abbc")
    assert len(workspace.clusters(run_id=run_id)) == 2
    history = jobs.get_run(run_id, include_history=True).repair_history
    assert [(each.type.value, each.id) for each in history] == [("ORIGINAL", None), ("REPAIR", first)]

    with pytest.raises(errors.InvalidParameterValue, match="latest_repair_id"):
        jobs.repair_run(run_id, rerun_tasks=["b"])
    jobs.repair_run(run_id, rerun_tasks=["b"], rerun_dependent_tasks=True, latest_repair_id=first)
    # This repair did not send the parameters again.
    assert states(workspace.finish(run_id)) == {"a": "SUCCESS", "b": "FAILED", "c": "UPSTREAM_FAILED"}


def test_cancelling_ends_running_and_queued_runs_and_their_clusters(workspace, jobs, gate):
    job_id = create(workspace, gated("a", gate, new_cluster=CLUSTER), quick("b", after=["a"]))
    running, queued = (jobs.run_now(job_id).run_id for _ in range(2))
    wait_for(workspace, running, a="RUNNING", b="BLOCKED")
    with pytest.raises(errors.InvalidState, match="in progress"):
        jobs.repair_run(running, rerun_tasks=["a"])

    jobs.cancel_all_runs(job_id=job_id)

    assert [state(workspace.finish(run_id)) for run_id in (running, queued)] == ["CANCELED"] * 2
    assert [row["result_state"] for row in workspace.executions(job_id=job_id)] == ["CANCELED"]
    assert [bool(cluster["stop_time"]) for cluster in workspace.clusters(job_id=job_id)] == [True]


def test_cancelling_one_task_spares_its_sibling(workspace, jobs, gate):
    run_id = workspace.submit(gated("a", gate), quick("b", after=["a"]), gated("c", gate))
    wait_for(workspace, run_id, a="RUNNING", b="BLOCKED", c="RUNNING")

    jobs.cancel_run(workspace.run(run_id)["tasks"][0]["run_id"])

    wait_for(workspace, run_id, a="CANCELED", b="UPSTREAM_CANCELED", c="RUNNING")
    workspace.upload(gate, b"")
    run = workspace.finish(run_id)
    assert (state(run), states(run)["c"]) == ("CANCELED", "SUCCESS")


def test_retries_timeouts_and_conditions(workspace, jobs, gate):
    run_id = workspace.submit(
        quick("fails", fail="yes", max_retries=2),
        gated("hangs", gate, timeout_seconds=1, max_retries=2),
        quick("tidy", after=["fails", "hangs"], run_if="ALL_DONE"),
        quick("alarm", after=["tidy"], run_if="AT_LEAST_ONE_FAILED"),
    )

    run = workspace.finish(run_id)

    assert states(run) == {"fails": "FAILED", "hangs": "TIMEDOUT", "tidy": "SUCCESS", "alarm": "EXCLUDED"}
    assert state(run) == "SUCCESS_WITH_FAILURES"
    executed = sorted(row["task_key"] for row in workspace.executions(run_id=run_id))
    assert executed == ["fails", "fails", "fails", "hangs", "tidy"]


def test_an_idempotency_token_returns_the_same_run_even_after_it_failed(workspace, jobs):
    job_id, token = create(workspace, quick("a", fail="yes")), uuid.uuid4().hex
    run_id = jobs.run_now(job_id, idempotency_token=token).run_id
    workspace.finish(run_id)

    assert jobs.run_now(job_id, idempotency_token=token).run_id == run_id
    assert len(workspace.runs(job_id=job_id)) == 1
    with pytest.raises(errors.InvalidParameterValue, match="at most 64"):
        jobs.run_now(job_id, idempotency_token="x" * 65)


def test_job_parameters_win_over_a_tasks_own(workspace, jobs):
    declared = [{"name": "fail", "default": "no"}, {"name": "day", "default": "none"}]
    job_id = create(workspace, quick("a", fail="yes"), parameters=declared)

    workspace.finish(jobs.run_now(job_id, job_parameters={"day": "2013-01-01"}).run_id)

    assert workspace.executions(job_id=job_id)[0]["parameters"] == {"fail": "no", "day": "2013-01-01"}
    with pytest.raises(errors.InvalidParameterValue, match="cannot be combined"):
        jobs.run_now(job_id, notebook_params={"day": "x"})
    with pytest.raises(errors.InvalidParameterValue, match="limit is 10000"):
        jobs.run_now(job_id, job_parameters={"day": "x" * 10_000})


def test_update_merges_tasks_and_reset_replaces_them(workspace, jobs):
    job_id = create(workspace, quick("a"), quick("b"), name="before")

    changes = {"name": "after", "tasks": [quick("c")]}
    workspace.post("/api/2.2/jobs/update", job_id=job_id, new_settings=changes, fields_to_remove=["tasks/a"])
    settings = jobs.get(job_id).settings
    assert (settings.name, [task.task_key for task in settings.tasks]) == ("after", ["b", "c"])

    workspace.post("/api/2.2/jobs/reset", job_id=str(job_id), new_settings={"tasks": [quick("d")]})
    assert [task.task_key for task in jobs.get(job_id).settings.tasks] == ["d"]

    jobs.delete(job_id)
    with pytest.raises(errors.ResourceDoesNotExist):
        jobs.get(job_id)


def test_jobs_runs_and_tasks_come_in_pages(workspace, jobs):
    name = f"Paged {uuid.uuid4()}"
    tasks = [quick(f"t{number}") for number in range(120)]
    job_ids = [create(workspace, *tasks, name=name, max_concurrent_runs=0) for _ in range(3)]
    create(workspace, name=f"{name} and more")
    run_ids = [jobs.run_now(job_ids[0]).run_id for _ in range(3)]

    assert len(workspace.get("/api/2.2/jobs/list", name=name, limit=2)["jobs"]) == 2
    assert [job.job_id for job in jobs.list(name=name.upper(), limit=2)] == job_ids[::-1]
    assert [run.run_id for run in jobs.list_runs(job_id=job_ids[0], limit=2)] == run_ids[::-1]
    assert len(workspace.run(run_ids[0])["tasks"]) == 100
    assert len(jobs.get_run(run_ids[0]).tasks) == len(jobs.get(job_ids[0]).settings.tasks) == 120
