"""The little of the Clusters API that tests a connection, and the stand-in's own records."""

from aiohttp import web

from databricks_standin.config import EXISTING_CLUSTER, RUNTIME
from databricks_standin.context import STORE
from databricks_standin.model import Run
from databricks_standin.protocol import Json, arguments, invalid, text

routes = web.RouteTableDef()
SHARED = {
    "cluster_id": EXISTING_CLUSTER,
    "cluster_name": EXISTING_CLUSTER,
    "spark_version": RUNTIME,
    "node_type_id": "local",
    "num_workers": 0,
    "state": "RUNNING",
    "state_message": "",
}


@routes.get("/api/2.1/clusters/spark-versions")
async def spark_versions(_: web.Request) -> web.Response:
    return web.json_response({"versions": [{"key": RUNTIME, "name": "Local stand-in (Sail)"}]})


@routes.get("/api/2.1/clusters/get")
async def get(request: web.Request) -> web.Response:
    cluster_id = text(await arguments(request), "cluster_id")
    if cluster_id != EXISTING_CLUSTER:
        raise invalid(f"Cluster {cluster_id} does not exist, or is not an all-purpose cluster.")
    return web.json_response(SHARED)


@routes.get("/standin/clusters")
async def cluster_record(request: web.Request) -> web.Response:
    rows = [
        _of_run(run)
        | {name: cluster.spec.get(name) for name in ("num_workers", "node_type_id", "spark_version")}
        | {
            "cluster_id": cluster.id,
            "job_cluster_key": cluster.job_cluster_key,
            "start_time": cluster.start_time,
            "stop_time": cluster.stop_time or None,
        }
        for run in request.app[STORE].runs()
        for cluster in run.clusters
    ]
    return web.json_response({"clusters": sorted(rows, key=_started)})


@routes.get("/standin/executions")
async def execution_record(request: web.Request) -> web.Response:
    store = request.app[STORE]
    rows = [
        _of_run(run)
        | {
            "notebook_path": attempt.task["notebook_task"]["notebook_path"],
            "parameters": attempt.parameters,
            "task_key": attempt.key,
            "task_run_id": attempt.id,
            "attempt_number": attempt.number,
            "cluster_id": attempt.cluster_id,
            "start_time": attempt.executed_at,
            "end_time": attempt.end_time or None,
            "result_state": attempt.result,
            "result": store.output(attempt.id).get("result"),
        }
        for run in store.runs()
        for attempt in run.attempts
        if attempt.executed_at
    ]
    return web.json_response({"executions": sorted(rows, key=_started)})


def _of_run(run: Run) -> Json:
    return {"run_id": run.id, "run_name": run.name, "job_id": run.job_id}


def _started(row: Json) -> tuple[int, int]:
    return row["start_time"], row["run_id"]
