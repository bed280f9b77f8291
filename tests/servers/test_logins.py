"""Single sign-on, local accounts and a path in AIRFLOW_URL: Airflow's API server, a provider and Chromium."""

import argparse
import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
from typing import ClassVar

import httpx
import jwt
import msgspec
import psycopg
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_ssl_devcert

from stackctl.api import Api, ApiError
from stackctl.commands import users
from stackctl.errors import Problem
from support.browser import chromium
from support.deployment import free_port
from support.metadata import FULL_TEMPLATE, for_sqlalchemy
from support.sign_on import BUTTON, answers, at_provider, running_provider, sign_on, use_form
from support.waiting import wait_until

pytestmark = pytest.mark.long

PASSWORD = "the admin's password"


@contextlib.contextmanager
def process(*arguments, log, **options):
    with log.open("a") as output:
        started = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        yield started
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("logins")


@pytest.fixture(scope="module")
def provider(folder):
    with running_provider(certificate=make_ssl_devcert(str(folder / "provider"), "localhost")) as provider:
        yield provider


class Site:
    """Stands for the stack, as far as `stack users` needs one."""

    credentials: ClassVar = {"username": "admin"}

    def __init__(self, folder, database):
        self.database, self.port, self.log = database, free_port(), folder / "api-server.log"
        self.root = f"http://localhost:{self.port}"
        self.url = f"{self.root}/team/airflow"
        (folder / "own_config.py").write_text("LOGOUT_REDIRECT_URL = '/team/airflow/auth/login/?goodbye'\n")
        self.environment = os.environ | {
            "STACK_SERVICE": "apiserver",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": for_sqlalchemy(database),
            "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
            "AIRFLOW__API__BASE_URL": self.url,
            "AIRFLOW__API__SECRET_KEY": "s" * 64,
            "AIRFLOW__API_AUTH__JWT_SECRET": "j" * 64,
            "AIRFLOW__STACKKIT__LINK_TOKEN": "link",
            "AIRFLOW__FAB__AUTH_RATE_LIMITED": "false",
            "AIRFLOW__FAB__CONFIG_FILE": str(folder / "own_config.py"),
        }
        roles = {"admin": "Admin", "stack-cli": "Op"}
        wanted = {f"user/{name}": {"role": role, "password": PASSWORD} for name, role in roles.items()}
        self.exec("", "python", "-m", "stackops.init.airflow_database", stdin=json.dumps(wanted))
        self.environment["AIRFLOW__FAB__UPDATE_FAB_PERMS"] = "false"

    def exec(self, service, python, *arguments, stdin):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, input=stdin or "", env=self.environment, capture_output=True, text=True)
        if done.returncode:
            raise Problem(done.stderr)
        return done

    @contextlib.contextmanager
    def serving(self, settings, port=None):
        port = port or self.port
        command = ["-m", "airflow", "api-server", "--host=127.0.0.1", f"--port={port}"]
        with process(*command, log=self.log, env=self.environment | settings), httpx.Client(trust_env=False) as client:
            wait_until(lambda: answers(client, f"http://127.0.0.1:{port}/api/v2/version"), self.log.read_text, 600)
            yield f"http://localhost:{port}"

    def sql(self, statement, *parameters):
        with psycopg.connect(self.database, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters or None)
            return cursor.fetchall() if cursor.description else []

    def roles(self):
        statement = """SELECT username, array_agg(r.name::text ORDER BY r.name) FROM ab_user u
            LEFT JOIN ab_user_role ON user_id = u.id LEFT JOIN ab_role r ON r.id = role_id GROUP BY 1"""
        return dict(self.sql(statement))

    def api(self, username, password=PASSWORD):
        return Api(self.root, lambda: {"username": username, "password": password})


@pytest.fixture(scope="module")
def site(folder, postgres, metadata_templates, provider):
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as server:
        server.execute(f"CREATE DATABASE logins TEMPLATE {FULL_TEMPLATE}")
    site = Site(folder, f"{postgres}/logins")
    site.settings = provider.settings_for(site.url) | {"OIDC_CA_FILE": str(folder / "provider.crt")}
    with site.serving(site.settings):
        yield site


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, site):
    def new_page(with_ui=False):
        context = browser.new_context(base_url=f"{site.url}/", ignore_https_errors=True, locale="en-US")
        context.set_default_timeout(120_000)
        if not with_ui:  # It takes most of the time.
            context.route("**/static/assets/*", lambda route: route.abort())
        return context.new_page()

    yield new_page
    for context in browser.contexts:
        context.close()
    print(*[line for line in site.log.read_text().splitlines() if "/static/" not in line][-30:], sep="\n")


def name_of(page):
    expect(page.locator("#root")).to_be_attached()
    return page.request.get("ui/auth/me").json()["username"]


def is_logged_in(page):
    return page.request.get("api/v2/dags").ok


def an_hour_passes(site, page):
    for key, data in site.sql("SELECT id, data FROM session"):
        if "_login_at" in (session := msgspec.msgpack.decode(data)):
            session["_login_at"] -= 3601
            site.sql("UPDATE session SET data = %s WHERE id = %s", msgspec.msgpack.encode(session), key)
    page.context.clear_cookies(name="_token")


# ---- A path in the address ----


@pytest.mark.parametrize("prefix", ["", "/team/airflow"])
def test_the_stacks_own_clients_need_not_know_the_path(site, prefix):
    with httpx.Client(base_url=site.root + prefix, trust_env=False, timeout=60) as client:
        assert client.get("/execution/health").json() == {"status": "healthy"}
        assert client.get("/api/v2/monitor/health").json()["metadatabase"]["status"] == "healthy"
        assert client.post("/stackkit/links/look", json=[], headers={"Authorization": "Bearer link"}).json() == []
    api = Api(site.root + prefix, lambda: {"username": "stack-cli", "password": PASSWORD})
    assert "links" in api.get("/graph", prefix="/stackkit")


def test_a_browser_is_led_to_the_path_unless_a_proxy_has_taken_it_off(site):
    with httpx.Client(base_url=site.root, headers={"Accept": "text/html"}, trust_env=False, timeout=60) as client:
        assert client.get("/dags/a%2Fb?x=1").headers["location"] == "/team/airflow/dags/a%2Fb?x=1"
        assert client.get("/team/airflow").headers["location"] == f"{site.url}/"
        assert '<base href="/team/airflow/"' in client.get("/dags", headers={"X-Forwarded-Proto": "http"}).text


def test_a_person_signs_on_and_lands_where_they_were_going(site, provider, visit):
    page, ada, asked = visit(with_ui=True), provider.person("analysts", "chess club"), []
    page.on("request", lambda request: asked.append(request.url))
    sign_on(page, ada, at="plugin/pipelines")

    expect(page).to_have_url(f"{site.url}/plugin/pipelines")
    expect(page.frame_locator("iframe").locator("#range")).to_be_visible()
    assert name_of(page) == f"sso:{ada}"
    assert site.roles()[f"sso:{ada}"] == ["Viewer"]
    assert page.request.get("api/v2/connections").status == 403
    assert [url for url in asked if url.startswith(site.root) and not url.startswith(site.url)] == []
    ours = {cookie["name"]: cookie["path"] for cookie in page.context.cookies(f"{site.url}/")}
    assert ours == dict.fromkeys(("session", "_token"), "/team/airflow/")


# ---- Who gets in ----


def test_a_stranger_gets_no_access_and_no_account(site, provider, visit):
    page, before = visit(), site.roles()
    sign_on(page, provider.person("chess club", "Admin", preferred_username="<b>eve</b>"))
    expect(page.get_by_text("<b>eve</b> is in no group that may use this Airflow.")).to_be_visible()
    assert not is_logged_in(page)
    assert site.roles() == before


def test_roles_follow_the_groups_and_the_account_goes_with_the_last(site, provider, visit):
    first, second, third, ada = visit(), visit(), visit(), provider.person("data-team", "analysts")
    sign_on(first, ada)
    assert site.roles()[name_of(first)] == ["Admin", "Viewer"]
    assert first.request.get("api/v2/connections").ok
    first.goto("auth/users/list/")
    expect(first.get_by_role("cell", name="stack-cli", exact=True).first).to_be_visible()
    site.sql("UPDATE ab_user SET changed_by_fk = (SELECT id FROM ab_user WHERE username = %s)", f"sso:{ada}")

    sign_on(second, provider.person("engineers", sub=ada, preferred_username="renamed"))
    assert site.roles()[name_of(second)] == ["User"]
    assert f"sso:{ada}" not in site.roles()
    assert first.request.get("api/v2/connections").status == 403

    sign_on(third, provider.person(sub=ada))
    expect(third.get_by_text("is in no group")).to_be_visible()
    assert "sso:renamed" not in site.roles()
    assert not any(map(is_logged_in, (first, second, third)))
    first.goto("auth/login/")
    assert not is_logged_in(first)


def test_the_provider_is_asked_again_after_an_hour(site, provider, visit):
    page, ada = visit(with_ui=True), provider.person("analysts")
    sign_on(page, ada)
    name_of(page)
    [token] = [cookie["value"] for cookie in page.context.cookies() if cookie["name"] == "_token"]
    claims = jwt.decode(token, options={"verify_signature": False})
    assert claims["exp"] - claims["iat"] <= 3600

    page.goto("about:blank")
    an_hour_passes(site, page)
    page.goto("dags")
    at_provider(page, ada)  # A real one remembers them, and sends them straight back.
    name_of(page)
    expect(page).to_have_url(re.compile(f"{site.url}/dags"))

    page.goto("about:blank")
    an_hour_passes(site, page)
    page.goto("auth/login/")
    at_provider(page, provider.person(sub=ada))
    expect(page.get_by_text("is in no group")).to_be_visible()
    assert not is_logged_in(page)


def test_logging_out_ends_at_the_login_page(provider, visit):
    sign_on(page := visit(), provider.person("analysts"))
    name_of(page)
    page.goto("api/v2/auth/logout")
    assert page.url.endswith("?goodbye")  # The deployment's own webserver_config.py still counts.
    expect(page.get_by_role("link", name=BUTTON)).to_be_visible()
    assert not is_logged_in(page)


def test_a_name_or_an_address_takes_over_no_account(site, provider, visit):
    local = "SELECT * FROM ab_user WHERE username IN ('admin', 'stack-cli') ORDER BY id"
    before, names = site.sql(local), []
    for name in ("admin", "stack-cli", "ADMIN"):
        email = f"{name.lower()}@example.invalid"
        sign_on(page := visit(), provider.person("analysts", preferred_username=name, email=email))
        names.append(name_of(page))
        page.close()
    assert re.fullmatch(r"sso:admin sso:stack-cli sso:ADMIN:\w{8}", " ".join(names))
    assert site.sql(local) == before
    roles = site.roles()
    assert [roles[name] for name in ("admin", "stack-cli", *names)] == [["Admin"], ["Op"], *[["Viewer"]] * 3]


def test_a_person_cannot_get_a_password_that_would_outlast_their_group(site, provider, visit):
    sign_on(page := visit(), provider.person("data-team"))
    name = name_of(page)
    page.goto("auth/resetmypassword/form")
    for field in ("#password", "#conf_password"):
        page.locator(field).fill(PASSWORD)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("has no password here")).to_be_visible()
    assert site.sql("SELECT password FROM ab_user WHERE username = %s", name) == [(None,)]

    assert page.request.patch(f"auth/fab/v1/users/{name}", data={"password": PASSWORD}).ok
    with pytest.raises(ApiError, match="Invalid credentials"):
        site.api(name).get("/dags")


def test_nobody_gets_a_token_that_outlasts_their_groups(site, provider, visit):
    sign_on(page := visit(), provider.person("data-team"))
    name_of(page)
    for base in (site.url, site.root):
        refused = page.request.post(f"{base}/ui/auth/token", data={"token_type": "api"})
        assert (refused.status, "local account" in refused.text()) == (403, True)


def test_the_form_can_be_reached_when_the_provider_sends_nobody_back(site, provider, visit):
    sign_on(page := visit(), provider.person("analysts"))
    name_of(page)
    page.goto("about:blank")
    an_hour_passes(site, page)
    page.goto("auth/login/")
    assert not page.url.startswith(site.url)
    page.goto("auth/login/")
    use_form(page, "admin", PASSWORD)
    assert name_of(page) == "admin"


def test_a_deactivated_account_stays_shut(site, provider, visit):
    sign_on(page := visit(), ada := provider.person("analysts"))
    site.sql("UPDATE ab_user SET active = false WHERE username = %s", name_of(page))
    sign_on(page := visit(), provider.person(sub=ada))
    expect(page.get_by_text("is in no group")).to_be_visible()
    sign_on(page := visit(), provider.person("analysts", sub=ada))
    expect(page.get_by_text("An admin has deactivated")).to_be_visible()
    assert not is_logged_in(page)


def test_a_mistyped_role_is_named_in_the_log(site, provider, visit):
    sign_on(page := visit(), ada := provider.person("mistyped"))
    expect(page.get_by_text("Single sign-on failed.")).to_be_visible()
    assert "There is no role admin. Airflow has: Admin, " in site.log.read_text()
    assert f"sso:{ada}" not in site.roles()


def test_an_answer_counts_only_in_the_browser_that_asked(site, provider, visit):
    asking, other = visit(), visit()
    form = asking.request.get(f"auth/sso?next={provider.issuer}").url
    answer = provider.client.post(form, data={"sub": provider.person("analysts")}).headers["location"]
    other.goto(answer)
    expect(other.get_by_text("Single sign-on failed.")).to_be_visible()
    assert not is_logged_in(other)
    asking.goto(answer)
    expect(asking).to_have_url(re.compile(site.url))
    assert name_of(asking).startswith("sso:")


def test_switching_it_off_logs_the_providers_people_out(site, provider, visit):
    sign_on(page := visit(), provider.person("analysts"))
    name_of(page)
    page.goto("about:blank")
    page.context.clear_cookies(name="_token")
    with site.serving({}, free_port()) as root:
        page.goto(f"{root}/team/airflow/auth/login/")
        expect(page.locator("#password")).to_be_visible()
        expect(page.get_by_role("link", name=BUTTON)).to_have_count(0)


# ---- Local accounts ----


@pytest.fixture
def stack_users(site, monkeypatch, capsys):
    parser = argparse.ArgumentParser()
    users.register(parser.add_subparsers())

    def run(*arguments, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        args = parser.parse_args(["users", *arguments])
        assert args.run(args, site) == 0
        return capsys.readouterr().out

    return run


def test_local_accounts_are_added_listed_and_removed(site, stack_users):
    password = " ü$'\" and spaces "
    assert stack_users("add", "grace", "--role", "Op", typed=f"{password}\n") == "Added grace, with the role Op.\n"
    assert site.api("grace", password).get("/connections")["total_entries"] == 0
    listed = [line.split() for line in stack_users("list").splitlines() if not line.startswith("sso:")]
    assert listed == [["admin", "stack", "Admin"], ["grace", "local", "Op"], ["stack-cli", "stack", "Op"]]
    with pytest.raises(Problem, match="There is already an account grace"):
        stack_users("add", "Grace", typed=PASSWORD)

    stack_users("remove", "grace")
    with pytest.raises(ApiError, match="Invalid credentials"):
        site.api("grace", password).get("/dags")


@pytest.mark.parametrize(
    "arguments, typed, refusal",
    [
        ("remove Admin", "", "the stack's own"),
        ("remove stack-cli", "", "the stack's own"),
        ("remove nobody", "", "There is no account nobody"),
        ("add sso:ada", PASSWORD, "A name begins with"),
        ("add ada", "", "at least 8 characters"),
        ("add ada --role Boss", PASSWORD, "There is no role Boss"),
    ],
)
def test_what_stack_users_refuses_changes_nothing(site, stack_users, arguments, typed, refusal):
    before = site.roles()
    with pytest.raises(Problem, match=refusal):
        stack_users(*arguments.split(), typed=typed)
    assert site.roles() == before


# ---- Last, since the provider does not come back ----


def test_the_admin_gets_in_while_the_provider_is_down(site, provider, visit):
    sign_on(page := visit(), provider.person("analysts"))
    name_of(page)
    page.goto("about:blank")
    provider.stop()
    an_hour_passes(site, page)

    page.goto("auth/login/")
    expect(page.get_by_text("Single sign-on failed.")).to_be_visible()
    use_form(page, "admin", PASSWORD)
    assert name_of(page) == "admin"
    with site.serving(site.settings, free_port()) as root:
        assert Api(root, lambda: {"username": "stack-cli", "password": PASSWORD}).get("/dags")["dags"] == []
    assert site.settings["OIDC_CLIENT_SECRET"] not in site.log.read_text()
