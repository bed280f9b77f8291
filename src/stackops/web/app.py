"""What the stack adds to the API server, under /stackkit."""

from fastapi import FastAPI

from stackops.alerts import routes as alerts
from stackops.web import links, plans, standin_pages
from stackops.web.page import routes as page

app = FastAPI(openapi_url=None)
for routes in (alerts, links, page, plans, standin_pages):
    app.include_router(routes.router)
