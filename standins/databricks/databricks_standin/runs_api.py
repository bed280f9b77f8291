"""The Jobs API's calls about runs."""

from dataclasses import replace
from itertools import islice

from aiohttp import web

from databricks_standin import job_settings, parameters, rules, views
from databricks_standin.context import CONFIG, ENGINE, STORE
from databricks_standin.model import Run
from databricks_standin.protocol import (
    LARGEST_ID,
    ApiError,
    Json,
    arguments,
    flag,
    integer,
    invalid,
    items,
    mapping,
    refuse_others,
    text,
)

routes = web.RouteTableDef()
PREFIX = "/api/2.2/jobs"
OVERRIDES = ("notebook_params", "job_parameters", "performance_target")
RERUN = ("rerun_tasks", "rerun_all_failed_tasks", "rerun_dependent_tasks")


@routes.post(f"{PREFIX}/run-now")
async def run_now(request: web.Request) -> web.Response:
    fields = await arguments(request)
    refuse_others(fields, ("job_id", "idempotency_token", "queue", *OVERRIDES), "run-now")
    job = request.app[STORE].job(integer(fields, "job_id"))
    settings = job["settings"]
    if not settings["tasks"]:
        raise invalid(f"Job {job['job_id']} has no tasks.")
    queued = flag(mapping(fields, "queue"), "enabled", default=settings["queue"]["enabled"])
    run = _start(request.app, fields, settings | {"queue": {"enabled": queued}}, job["job_id"])
    return web.json_response({"run_id": run.id, "number_in_job": run.id})


@routes.post(f"{PREFIX}/runs/submit")
async def submit(request: web.Request) -> web.Response:
    fields = await arguments(request)
    run = _start(request.app, fields, job_settings.checked_submission(fields), job_id=None)
    return web.json_response({"run_id": run.id})


@routes.post(f"{PREFIX}/runs/repair")
async def repair(request: web.Request) -> web.Response:
    fields, store = await arguments(request), request.app[STORE]
    refuse_others(fields, ("run_id", "latest_repair_id", *RERUN, *OVERRIDES), "runs/repair")
    run = store.run(integer(fields, "run_id"))
    if run.id != integer(fields, "run_id"):
        raise invalid(f"Run {fields['run_id']} is a task's run. Repair its job run, {run.id}.")
    if not run.current.ended:
        raise ApiError(400, "INVALID_STATE", f"Run {run.id} is in progress. Wait for its end.")
    if len(run.latest()) == 1:
        raise invalid(f"Run {run.id} has one task. Only jobs with two or more can be repaired: start a new run.")
    if integer(fields, "latest_repair_id", run.id) != run.current.id:
        expected = f"be {run.current.id}" if len(run.rounds) > 1 else "be left out"
        raise invalid(f"latest_repair_id must {expected} to repair run {run.id}.")
    # A repair takes the job as it is now, and only the parameters that it is sent.
    settings = run.settings if run.one_time else store.job(run.job_id)["settings"]
    run = replace(run, settings=settings, overrides=parameters.overrides(fields, settings))
    keys = _keys_to_repair(run, fields)
    request.app[ENGINE].begin(run, [task for task in settings["tasks"] if task["task_key"] in keys])
    return web.json_response({"repair_id": run.current.id})


@routes.post(f"{PREFIX}/runs/cancel")
async def cancel(request: web.Request) -> web.Response:
    run_id = integer(await arguments(request), "run_id")
    request.app[ENGINE].cancel(request.app[STORE].run(run_id), run_id)
    return web.json_response({})


@routes.post(f"{PREFIX}/runs/cancel-all")
async def cancel_all(request: web.Request) -> web.Response:
    fields, store = await arguments(request), request.app[STORE]
    only_queued = flag(fields, "all_queued_runs")
    job_id = integer(fields, "job_id", 0 if only_queued else None)
    if job_id or not only_queued:
        store.job(job_id)
    for run in list(store.active.values()):
        if job_id in (0, run.job_id) and (run.current.state == "QUEUED" or not only_queued):
            request.app[ENGINE].cancel(run, run.id)
    return web.json_response({})


@routes.get(f"{PREFIX}/runs/get")
async def get(request: web.Request) -> web.Response:
    fields, config = await arguments(request), request.app[CONFIG]
    run_id = integer(fields, "run_id")
    run = request.app[STORE].run(run_id)
    if run_id != run.id:
        return web.json_response(views.task_run(config, run, run.attempt(run_id)))
    view, more = views.paged_lists(views.job_run(config, run), fields)
    if flag(fields, "include_history"):
        view["repair_history"] = views.repair_history(run)
    return web.json_response(view | more)


@routes.get(f"{PREFIX}/runs/get-output")
async def get_output(request: web.Request) -> web.Response:
    run_id, store = integer(await arguments(request), "run_id"), request.app[STORE]
    run = store.run(run_id)
    if run_id == run.id and len(run.latest()) > 1:
        raise invalid(f"Run {run_id} has several tasks. Ask for the output of a task's run.")
    attempt = run.attempts[-1] if run_id == run.id else run.attempt(run_id)
    output = store.output(attempt.id)
    return web.json_response(
        {
            "metadata": views.task_run(request.app[CONFIG], run, attempt),
            "notebook_output": {k: output[k] for k in ("result", "truncated") if k in output},
            # As on Databricks, what a notebook prints is only on the run's page.
            **{key: output[key] for key in ("error", "error_trace") if key in output},
        }
    )


@routes.get(f"{PREFIX}/runs/list")
async def list_runs(request: web.Request) -> web.Response:
    fields = await arguments(request)
    limit = integer(fields, "limit", 20, most=25) or 25
    # The token is an id, so that runs which start meanwhile do not shift the pages.
    before = integer({"page_token": fields.get("page_token") or 0}, "page_token")
    candidates = request.app[STORE].runs(integer(fields, "job_id", 0), before)
    runs = list(islice((run for run in candidates if _wanted(run, fields)), limit + 1))
    listed = []
    for run in runs[:limit]:
        view, more = views.paged_lists(views.job_run(request.app[CONFIG], run), {})
        if flag(fields, "expand_tasks"):
            view["has_more"] = bool(more)
        else:
            del view["tasks"], view["job_clusters"]
        listed.append(view)
    more = {"next_page_token": str(runs[limit - 1].id)} if len(runs) > limit else {}
    return web.json_response({"runs": listed, **more} if listed else {})


def _start(app: web.Application, fields: Json, settings: Json, job_id: int | None) -> Run:
    store = app[STORE]
    token = text(fields, "idempotency_token", "") or None
    if token and len(token) > 64:
        raise invalid(f"An idempotency token has at most 64 characters, not {len(token)}.")
    if existing := store.run_with_token(token):
        return existing
    run = Run(
        id=store.new_id(),
        job_id=job_id or store.new_id(),
        one_time=job_id is None,
        settings=settings,
        overrides=parameters.overrides(fields, settings),
        idempotency_token=token,
    )
    app[ENGINE].begin(run, settings["tasks"])
    return run


def _keys_to_repair(run: Run, fields: Json) -> set[str]:
    keys, all_failed = set(items(fields, "rerun_tasks", str)), flag(fields, RERUN[1])
    if bool(keys) == all_failed:
        raise invalid("Give either rerun_tasks or rerun_all_failed_tasks.")
    latest = run.latest()
    known = {task["task_key"] for task in run.settings["tasks"]} & set(latest)
    if unknown := keys - known:
        raise invalid(f"Task {min(unknown)!r} is not in both run {run.id} and its job.")
    if all_failed:
        keys = {key for key in known if latest[key].result not in ("SUCCESS", "EXCLUDED")}
    if not keys:
        raise invalid(f"Run {run.id} has no failed task to repair.")
    if flag(fields, "rerun_dependent_tasks"):
        return rules.with_dependents(run, keys) & known
    return keys


def _wanted(run: Run, fields: Json) -> bool:
    earliest = integer(fields, "start_time_from", 0)
    latest = integer(fields, "start_time_to", LARGEST_ID)
    return (
        not flag(fields, "active_only" if run.current.ended else "completed_only")
        and text(fields, "run_type", "") in ("", views.run_type(run))
        and earliest <= run.rounds[0].start_time <= latest
    )
