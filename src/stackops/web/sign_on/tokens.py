"""Closes "Generate Token" in the UI: such a token can get the next one, so groups would never be read again."""

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

REFUSAL = "With single sign-on, a script gets its token from /auth/token, with the password of a local account."


class NoTokensFromTheUI:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refused = scope["type"] == "http" and scope["path"].rstrip("/").endswith("/ui/auth/token")
        await (JSONResponse({"detail": REFUSAL}, 403) if refused else self.app)(scope, receive, send)
