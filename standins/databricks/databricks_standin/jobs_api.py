"""The Jobs API's calls about jobs. Those about runs are in runs_api.py."""

from aiohttp import web

from databricks_standin import job_settings
from databricks_standin.context import ENGINE, STORE
from databricks_standin.model import now
from databricks_standin.protocol import Json, arguments, flag, integer, items, mapping, page, text
from databricks_standin.views import PAGE_SIZE, paged_lists

routes = web.RouteTableDef()
PREFIX = "/api/2.2/jobs"
PERMISSIONS = "/api/2.0/permissions/jobs/{job_id}"


@routes.post(f"{PREFIX}/create")
async def create(request: web.Request) -> web.Response:
    store = request.app[STORE]
    settings = job_settings.checked_job(await arguments(request))
    job = {"job_id": store.new_id(), "created_time": now(), "settings": settings}
    store.save_job(job)
    return web.json_response({"job_id": job["job_id"]})


@routes.post(f"{PREFIX}/reset")
async def reset(request: web.Request) -> web.Response:
    fields, store = await arguments(request), request.app[STORE]
    job = store.job(integer(fields, "job_id"))
    store.save_job(job | {"settings": job_settings.checked_job(mapping(fields, "new_settings"))})
    return web.json_response({})


@routes.post(f"{PREFIX}/update")
async def update(request: web.Request) -> web.Response:
    fields, store = await arguments(request), request.app[STORE]
    job = store.job(integer(fields, "job_id"))
    changes, removals = mapping(fields, "new_settings"), items(fields, "fields_to_remove", str)
    store.save_job(job | {"settings": job_settings.updated(job["settings"], changes, removals)})
    return web.json_response({})


@routes.post(f"{PREFIX}/delete")
async def delete(request: web.Request) -> web.Response:
    store = request.app[STORE]
    job = store.job(integer(await arguments(request), "job_id"))
    for run in list(store.active.values()):
        if run.job_id == job["job_id"]:
            request.app[ENGINE].cancel(run, run.id)
    store.delete_job(job["job_id"])
    return web.json_response({})


@routes.get(f"{PREFIX}/get")
async def get(request: web.Request) -> web.Response:
    fields = await arguments(request)
    job = request.app[STORE].job(integer(fields, "job_id"))
    settings, more = paged_lists(job["settings"], fields)
    return web.json_response(job | {"settings": settings} | more)


@routes.get(f"{PREFIX}/list")
async def list_jobs(request: web.Request) -> web.Response:
    fields = await arguments(request)
    name = text(fields, "name", "").casefold()
    jobs = [j for j in request.app[STORE].jobs() if name in ("", j["settings"]["name"].casefold())]
    jobs, more = page(jobs, fields, integer(fields, "limit", 20, least=1, most=PAGE_SIZE))
    listed = [_listed(job, flag(fields, "expand_tasks")) for job in jobs]
    # Databricks leaves empty lists out.
    return web.json_response({"jobs": listed, **more} if listed else {})


@routes.patch(PERMISSIONS)
async def update_permissions(request: web.Request) -> web.Response:
    """Keep the list with the job. It binds nobody: the stand-in has one user."""
    fields, store = await arguments(request), request.app[STORE]
    job = store.job(integer(dict(request.match_info), "job_id"))
    entries = job["settings"]["access_control_list"] = items(fields, "access_control_list", dict)
    store.save_job(job)
    path = f"/jobs/{job['job_id']}"
    return web.json_response({"object_id": path, "object_type": "job", "access_control_list": entries})


def _listed(job: Json, expand_tasks: bool) -> Json:
    settings, more = paged_lists(job["settings"], {})
    if expand_tasks:
        return job | {"settings": settings, "has_more": bool(more)}
    del settings["tasks"], settings["job_clusters"]
    return job | {"settings": settings}
