"""Lets the API server answer with or without the path of AIRFLOW_URL.

With a path, Airflow's mounted applications, the one for tasks among them, answer only below it. Adding it here means
that workers, health checks and the command line need not know it, and that a proxy may take it off.
"""

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send


class AddBasePath:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        base = scope.get("root_path") if scope["type"] == "http" else ""
        if base and not f"{scope['path']}/".startswith(f"{base}/"):
            scope["path"], scope["raw_path"] = base + scope["path"], base.encode() + scope["raw_path"]
            if _is_direct_visit(Headers(scope=scope)):  # The UI and its cookies work only at the full address.
                address = b"?".join(filter(None, (scope["raw_path"], scope["query_string"])))
                return await RedirectResponse(address.decode("latin-1"))(scope, receive, send)
        await self.app(scope, receive, send)


def _is_direct_visit(headers: Headers) -> bool:
    return "text/html" in headers.get("accept", "") and not any("forwarded" in name for name in headers)
