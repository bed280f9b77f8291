"""What the stack adds to the API server, under /stackkit."""

from fastapi import FastAPI

from stackops.web import links, plans, standin_pages

app = FastAPI(openapi_url=None)
for routes in (links, plans, standin_pages):
    app.include_router(routes.router)
