"""Errors on request, to test what clients do about them. A restart forgets them."""

import time
from dataclasses import asdict, dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from databricks_standin.protocol import ApiError, arguments, flag, integer, invalid, text

routes = web.RouteTableDef()


@dataclass
class Fault:
    status: int
    path: str
    count: int  # 0 is no limit, here and in `until`.
    until: float
    retry_after: int | None
    accept: bool
    hits: int = 0

    def applies(self, path: str) -> bool:
        spent = 0 < self.count <= self.hits or 0 < self.until <= time.monotonic()
        return path.startswith("/api/") and self.path in path and not spent

    def response(self) -> web.Response:
        code = "REQUEST_LIMIT_EXCEEDED" if self.status == 429 else "TEMPORARILY_UNAVAILABLE"
        response = ApiError(self.status, code, "A fault set through /standin/faults.").response()
        if self.retry_after is not None:
            response.headers["Retry-After"] = str(self.retry_after)
        return response


FAULTS = web.AppKey("faults", list[Fault])


@web.middleware
async def inject(request: web.Request, handler: Handler) -> web.StreamResponse:
    fault = next((each for each in request.app[FAULTS] if each.applies(request.path)), None)
    if fault is None:
        return await handler(request)
    fault.hits += 1
    if fault.accept:
        await handler(request)
    return fault.response()


@routes.post("/standin/faults")
async def add(request: web.Request) -> web.Response:
    fields = await arguments(request)
    status, seconds = integer(fields, "status"), fields.get("seconds")
    if status != 429 and not 500 <= status <= 599:
        raise invalid(f"status must be 429 or 5xx, not {status}.")
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise invalid(f"seconds must be a positive number, not {seconds!r}.")
    fault = Fault(
        status=status,
        path=text(fields, "path", ""),
        count=integer(fields, "count", 0, least=1),
        until=time.monotonic() + seconds if seconds else 0,
        retry_after=None if fields.get("retry_after") is None else integer(fields, "retry_after"),
        accept=flag(fields, "accept"),
    )
    request.app[FAULTS].append(fault)
    return web.json_response({})


@routes.get("/standin/faults")
async def show(request: web.Request) -> web.Response:
    return web.json_response({"faults": [asdict(fault) for fault in request.app[FAULTS]]})


@routes.delete("/standin/faults")
async def clear(request: web.Request) -> web.Response:
    request.app[FAULTS].clear()
    return web.json_response({})
