"""What the stack adds to the API server, under /stackkit."""

from fastapi import FastAPI

from stackops.web import links, plans, standin_pages
from stackops.web.page import routes as page

app = FastAPI(openapi_url=None)
for routes in (links, page, plans, standin_pages):
    app.include_router(routes.router)
