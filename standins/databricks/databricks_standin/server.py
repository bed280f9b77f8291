"""The HTTP server: the token check, errors in Databricks' format, and the routes."""

import asyncio
import errno
import hmac
import logging
import shutil
import signal

from aiohttp import web
from aiohttp.typedefs import Handler

from databricks_standin import (
    clusters_api,
    config,
    faults,
    files_api,
    identity_api,
    jobs_api,
    run_page,
    runs_api,
    workspace_api,
)
from databricks_standin.context import CONFIG, ENGINE, STORE
from databricks_standin.engine import Engine
from databricks_standin.protocol import ApiError, invalid
from databricks_standin.store import Store

log = logging.getLogger(__name__)
MAX_BODY_BYTES = 16 * 1024 * 1024  # A notebook of 10 MB in base64. Uploads are streamed.
BAD_PATH = (errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.ENAMETOOLONG, errno.ELOOP)


async def health(_: web.Request) -> web.Response:
    return web.Response(text="A local Databricks stand-in. Open a run from its task in Airflow.\n")


@web.middleware
async def report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        return error.response()
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        message = f"The local stand-in does not support {request.method} {request.path}."
        return ApiError(404, "ENDPOINT_NOT_FOUND", message).response()
    except web.HTTPClientError as error:
        return ApiError(error.status, "BAD_REQUEST", error.text or error.reason).response()
    except Exception as error:
        if isinstance(error, OSError) and error.errno in BAD_PATH:
            return invalid(f"The path cannot be used: {error.strerror}.").response()
        log.exception("%s %r failed", request.method, request.path)
        message = f"{type(error).__name__} in the stand-in. See the databricks service's log."
        return ApiError(500, "INTERNAL_ERROR", message).response()


@web.middleware
async def require_token(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.handler not in (health, run_page.show, identity_api.log_in):
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {request.app[CONFIG].token}".encode()):
            raise ApiError(401, "UNAUTHENTICATED", "Send the workspace's token as a bearer token.")
    return await handler(request)


def serve() -> None:
    asyncio.run(_serve(config.read()))


async def _serve(settings: config.Config) -> None:
    _prepare_folders()
    app = web.Application(middlewares=[report_errors, require_token, faults.inject], client_max_size=MAX_BODY_BYTES)
    app[CONFIG] = settings
    app[STORE] = Store(config.STATE / "state.sqlite")
    app[ENGINE] = Engine(settings, app[STORE])
    app[faults.FAULTS] = []
    app.router.add_get("/", health)
    for module in (clusters_api, faults, files_api, identity_api, jobs_api, run_page, runs_api, workspace_api):
        app.add_routes(module.routes)

    # No access log: the address of a run's page holds its key.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    await web.TCPSite(runner, port=config.PORT).start()
    log.info("The Databricks stand-in listens on port %s.", config.PORT)

    # Should the engine fail, the process ends with it rather than let runs hang.
    engine = asyncio.create_task(app[ENGINE].work())
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, engine.cancel)
    try:
        await engine
    except asyncio.CancelledError:
        await runner.cleanup()


def _prepare_folders() -> None:
    shutil.rmtree(config.SCRATCH, ignore_errors=True)
    for folder in (
        config.SCRATCH,
        config.NOTEBOOKS / "Shared",
        config.NOTEBOOKS / "Users" / config.USER,
        config.VOLUMES / "main/default/airflow",
        config.VOLUMES / "main/default/airflow_test",
    ):
        folder.mkdir(parents=True, exist_ok=True)
