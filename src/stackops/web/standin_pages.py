"""Shows the Databricks stand-in's run pages under Airflow's address, so that it needs no port of its own."""

from urllib.parse import quote

import httpx
from fastapi import APIRouter, HTTPException, Request, Response

from stackops.airflow_compat.logins import GetUserDep

router = APIRouter()


@router.get("/databricks/runs/{run}")
def run_page(run: str, request: Request, user: GetUserDep) -> Response:
    try:
        page = httpx.get(f"http://databricks:8000/runs/{quote(run, safe='')}", params=request.url.query)
    except httpx.HTTPError:
        raise HTTPException(502, "The Databricks stand-in is not running.") from None
    no_scripts = {"Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'"}
    kept = {name: page.headers[name] for name in ("content-type", "refresh", "referrer-policy") if name in page.headers}
    return Response(page.content, page.status_code, kept | no_scripts)
