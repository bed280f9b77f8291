"""The one identity of the workspace, and its OAuth login. Its OAuth secret is the workspace's token."""

import hmac

from aiohttp import BasicAuth, web

from databricks_standin.config import USER
from databricks_standin.context import CONFIG
from databricks_standin.protocol import ApiError

routes = web.RouteTableDef()


@routes.get("/api/2.0/preview/scim/v2/Me")
async def me(_: web.Request) -> web.Response:
    return web.json_response({"id": "1", "userName": USER, "active": True})


@routes.post("/oidc/v1/token")
async def log_in(request: web.Request) -> web.Response:
    token = request.app[CONFIG].token
    expected = BasicAuth(USER, token).encode().encode()
    if not hmac.compare_digest(request.headers.get("Authorization", "").encode(errors="replace"), expected):
        raise ApiError(401, "UNAUTHENTICATED", f"The client id is {USER}, and the secret is the workspace's token.")
    if (await request.post()).get("grant_type") != "client_credentials":
        raise ApiError(400, "BAD_REQUEST", "grant_type must be client_credentials.")
    return web.json_response({"access_token": token, "token_type": "Bearer", "expires_in": 3600})
