"""The stack behind the proxy, with a path in its address and single sign-on. These tests keep to the year 2017."""

import contextlib
import json

import pytest
from playwright.sync_api import expect

from stackctl import docker
from stackctl.api import ApiError
from support.alerts import received
from support.browser import cell, new_page
from support.deployment import free_port
from support.following import times_run
from support.isolation import ROOT
from support.runs import forget_runs
from support.sign_on import running_provider, sign_on, use_form
from support.waiting import wait_until
from support.workspace import Workspace, notebook_task
from tests.stack import test_growing

# Every test of the browser once more, with its fixtures, on dates that are still unused.
_browser_tests = ROOT / "tests/stack/test_browser.py"
_source = _browser_tests.read_text().replace("2005", "2017")
_source = _source.replace('"7 outdated"', '" outdated"')  # That count takes in the days of 2005, if those have run.
exec(compile(_source, _browser_tests, "exec"))

pytestmark = [pytest.mark.long, pytest.mark.disruptive]
REQUEST = {"dag_id": "page_top", "first": "2017-12-01", "last": "2017-12-01"}


@pytest.fixture(scope="module")
def provider(stack):
    with running_provider(network=f"{stack.control.project}_default") as provider:
        yield provider


@pytest.fixture(scope="module", autouse=True)
def url(stack, provider):
    port = free_port()
    url = f"https://localhost:{port}/team/airflow"
    settings = {"COMPOSE_PROFILES": "tls,gateway", "TLS_PORT": port, "GATEWAY_PORT": free_port(), "AIRFLOW_URL": url}
    stack.compose("build", "proxy", "gateway")
    with stack.changed_settings(**settings, **provider.settings_for(url)):
        yield url


@pytest.fixture
def page(browser, url):
    page = new_page(browser, f"{url}/")
    yield page
    page.context.close()


def test_smoke_backfill_and_verify_pass(stack):
    stack.cli("smoke")
    stack.cli("backfill", "reader", "--from", "2017-12-04", "--to", "2017-12-05", "--upstream")
    assert times_run(stack, ["source", "reader"], "2017-12-05") == {"source": ("success", 1), "reader": ("success", 1)}
    stack.cli("verify", "templated_connection")


def test_under_sign_on_a_viewer_sees_the_page_and_cannot_rerun(stack, provider, page, url):
    asked = []
    stack.wait_for_dag("page_top")
    page.on("request", lambda request: asked.append(request.url))
    sign_on(page, provider.person("analysts"), at="./")
    expect(page.get_by_role("link", name="Pipelines")).to_be_visible()
    page.goto("plugin/pipelines/team/airflow/stackkit/pipelines/?first=2017-12-01&last=2017-12-01")
    frame = page.frame_locator("iframe")
    cell(frame, "page_top", "2017-12-01", "missing").click()
    expect(frame.get_by_role("button", name="Re-run…")).to_be_disabled()

    order, own = REQUEST | {"digest": ""}, {"X-Requested-With": "pipelines"}
    refusal = page.request.post("stackkit/pipelines/api/rerun", data=order, headers=own)
    assert (refusal.status, refusal.json()["detail"]) == (403, "You may not edit the runs of page_top.")
    assert page.request.post("api/v2/dags/page_top/dagRuns", data={"logical_date": None}).status == 403
    assert times_run(stack, ["page_top"], "2017-12-01") == {}
    assert [each for each in asked if each.startswith("https://localhost") and not each.startswith(url)] == []
    cookies = {each["name"]: (each["path"], each["secure"]) for each in page.context.cookies(f"{url}/")}
    assert cookies == dict.fromkeys(("session", "_token"), ("/team/airflow/", True))


def test_a_stranger_cannot_log_in(stack, provider, page):
    sign_on(page, stranger := provider.person("chess club"))
    expect(page.get_by_text(f"{stranger} is in no group")).to_be_visible()
    assert page.request.get("api/v2/dags").status == 401
    assert stranger not in stack.cli("users", "list").stdout


def test_a_local_account_works_until_it_is_removed(stack, page):
    password = "a password of Grace's"
    stack.cli("users", "add", "grace", "--role", "Op", input=f"{password}\n")
    accounts = {each["name"]: each["kind"] for each in json.loads(stack.cli("users", "list", "--json").stdout)}
    assert accounts.items() >= {"admin": "stack", "stack-cli": "stack", "grace": "local"}.items()
    page.goto("auth/login/")
    use_form(page, "grace", password)
    expect(page.get_by_role("link", name="Pipelines")).to_be_visible()

    stack.cli("users", "remove", "grace")
    wait_until(lambda: not page.request.get("api/v2/dags").ok, "the login to end", interval=2)
    assert password not in stack.service_log("airflow-apiserver")


def test_only_the_api_server_gets_the_client_secret(stack):
    secret = stack.settings()["OIDC_CLIENT_SECRET"]
    containers = stack.control.containers()
    assert {each.service for each in containers if secret in docker.run("inspect", each.id).stdout} == {
        "airflow-apiserver"
    }
    assert [each.service for each in containers if secret in each.log(5000)] == []
    for service in ("airflow-worker", "airflow-triggerer", "airflow-scheduler"):
        assert stack.exec(service, "grep", "-rlFe", secret, "/run/secrets", check=False).returncode == 1


def test_the_proxy_keeps_the_routes_for_tasks_to_itself(page):
    for path in ("execution/health", "/execution/health", "stackkit/links/look"):
        assert page.request.get(path).status == 404, path


def test_an_alerts_links_have_the_path(stack, url):
    forget_runs(stack, "alerts_failing")
    earlier = len(received(stack))
    try:
        stack.trigger("alerts_failing", "2017-12-08")
        wait_until(
            lambda: any(f"{url}/dags/alerts_failing/runs/" in each["body"] for each in received(stack)[earlier:]),
            lambda: received(stack)[earlier:],
            300,
            interval=2,
        )
    finally:
        stack.pause("alerts_failing")


def test_the_databricks_stand_ins_page_opens(stack, provider, page, url):
    workspace = Workspace(stack.url_of("databricks", 8000), stack.secret("databricks_token"))
    task = notebook_task("behind_the_proxy", workspace.notebook("/Shared/behind_the_proxy", "print(1)"))
    address = workspace.run(workspace.submit(task))["run_page_url"]
    assert address.startswith(f"{url}/stackkit/databricks/")
    sign_on(page, provider.person("analysts"))
    expect(page.get_by_role("link", name="Pipelines")).to_be_visible()
    assert "behind_the_proxy" in page.goto(address).text()


def test_a_remote_worker_needs_no_change(stack, tmp_path):
    def hold_the_task():
        with contextlib.suppress(ApiError):
            stack.api.delete("/variables/remote_may_end")

    stack.cli("invite", "main-machine", "--port", 8444, "--output", invitation := tmp_path / "invitation.json")
    hold_the_task()
    try:
        profiles = test_growing.TestProfiles()
        profiles.test_a_worker_on_another_machine_runs_a_task_and_its_log_shows(stack, invitation, tmp_path)
    finally:
        hold_the_task()
