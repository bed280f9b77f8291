"""Real Chromium on the stack's UI. With SCREENSHOTS=FOLDER, the tests save what they see there."""

import contextlib
import json
import os
import secrets
import shutil
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from stackctl.api import Api
from support.needs import skip_unless_in_ci

PATIENCE = 60_000  # Milliseconds.


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        skip_unless_in_ci("Chromium is not installed.")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-sandbox"])


def admin(stack):
    return json.loads(stack.cli("credentials", "--json").stdout)


def new_page(browser, url, login=None):
    """Logs in with a token, because the form allows only a few logins a minute."""
    context = browser.new_context(
        base_url=url,
        viewport={"width": 1400, "height": 900},
        timezone_id="UTC",
        locale="en-US",
        ignore_https_errors=True,
    )
    context.set_default_timeout(PATIENCE)
    if login:
        reply = context.request.post("/auth/token", data={key: login[key] for key in ("username", "password")})
        assert reply.ok, reply.text()
        context.add_cookies([{"name": "_token", "value": reply.json()["access_token"], "url": url}])
    return context.new_page()


def new_user(stack, role=None, rights=()):
    """With one of Airflow's roles, or with a new one that has those pairs of an action and a resource."""
    name = f"user-{secrets.token_hex(4)}"
    api = Api(stack.api.url, lambda: {key: admin(stack)[key] for key in ("username", "password")})
    if not role:
        actions = [{"action": {"name": action}, "resource": {"name": resource}} for action, resource in rights]
        api.post("/roles", {"name": (role := name), "actions": actions}, prefix="/auth/fab/v1")
    login = {"username": name, "password": secrets.token_hex(12)}
    person = {"email": f"{name}@example.com", "first_name": name, "last_name": "Test"}
    api.post("/users", login | person | {"roles": [{"name": role}]}, prefix="/auth/fab/v1")
    return login


def open_pipelines(page, first, last=None):
    """The page within Airflow's UI."""
    page.goto(f"/plugin/pipelines/stackkit/pipelines/?first={first}&last={last or first}")
    return page.frame_locator("iframe")


def cell(frame, dag_id, day, state):
    return frame.get_by_role("button", name=f"{dag_id} {day}: {state}", exact=True)


def screenshot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))


def bar(frame, name, day):
    """Of an open chart."""
    return frame.get_by_role("img", name=f"{name} on {day}: ")
