"""Airflow's UI and the Pipelines page in real Chromium. These tests keep to the year 2005."""

import json
import re
import threading
from functools import partial
from html import escape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from support.browser import admin, bar, cell, chromium, new_page, new_user, open_pipelines, screenshot
from support.editing import edited
from support.figures import days_from
from support.following import settle, tell, times_run
from support.waiting import wait_until

PAIR = ("source", "reader")
CHAIN = ("page_top", "page_middle", "page_plain", "page_opted_out")
ONCE, TWICE = ("success", 1), ("success", 2)
PAGE = "/stackkit/pipelines"
OWN = {"X-Requested-With": "pipelines"}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def login(stack):
    return admin(stack)


@pytest.fixture
def visit(browser, login):
    """Opens a page as someone, or as nobody."""
    yield partial(new_page, browser, login["url"])
    for context in browser.contexts:
        context.close()


def one_day(dag_id, day):
    return {"dag_id": dag_id, "first": day, "last": day}


def order_for(page, dag_id, day):
    preview = page.request.get(f"{PAGE}/api/rerun", params=one_day(dag_id, day))
    assert preview.ok, preview.text()
    return one_day(dag_id, day) | {"digest": preview.json()["digest"]}


def test_log_in_trigger_read_a_log_clear_a_task_and_see_downstream_follow(stack, visit, login):
    day, page = "2005-01-03", visit()
    stack.wait_for_dag("source")
    page.goto("/")
    page.locator("#username").fill(login["username"])
    page.locator("#password").fill(login["password"])
    page.locator("#password").press("Enter")
    expect(page.get_by_role("link", name="Pipelines")).to_be_visible()

    page.goto("/dags/source")
    page.get_by_test_id("trigger-dag-button").first.click()
    logical_date = page.get_by_role("dialog").get_by_test_id("datetime-input").first
    logical_date.click()
    page.get_by_placeholder("YYYY/MM/DD").locator("visible=true").fill(day.replace("-", "/"))
    page.get_by_placeholder("HH:mm").locator("visible=true").fill("00:00")
    logical_date.click()
    expect(logical_date).to_contain_text("2005")
    screenshot(page, "trigger")
    page.get_by_test_id("trigger-dag-submit").click()
    source_run = stack.wait_for_day("source", day)

    reader_run = stack.trigger("reader", day)
    settle(stack, PAIR, day)
    page.goto(f"/dags/reader/runs/{quote(reader_run, safe='')}/tasks/wait_for_source")
    expect(page.get_by_test_id("virtualized-list")).to_contain_text(f"source {day} succeeded.")
    screenshot(page, "log")

    page.goto(f"/dags/source/runs/{quote(source_run, safe='')}/tasks/work")
    page.get_by_role("button", name=re.compile(r"Clear Task Instance|shift\+c to clear")).first.click()
    page.get_by_role("dialog").get_by_role("button", name="Confirm").click()
    wait_until(lambda: times_run(stack, PAIR, day) == dict.fromkeys(PAIR, TWICE), "both to run again")
    expect(cell(open_pipelines(page, day), "reader", day, "done")).to_be_visible()


def test_a_waiting_and_a_failed_cell_give_their_root_cause(stack, visit, login):
    failed, waiting, page = "2005-02-01", "2005-02-02", visit(login)
    tell(stack, "source", failed, "failed")
    for dag_id in PAIR:
        stack.trigger(dag_id, failed)
    for dag_id in ("page_middle", "page_plain"):
        stack.trigger(dag_id, waiting)
    try:
        page.goto("/")
        page.get_by_role("link", name="Pipelines").click()
        frame = page.frame_locator("iframe")
        expect(frame.get_by_role("table", name="Days by DAG")).to_be_visible()
        frame.locator("#range [name=first]").fill("2005-01-24")
        frame.locator("#range [name=last]").fill("2005-02-06")
        frame.get_by_role("button", name="Show").click()

        cell(frame, "page_plain", waiting, "waiting").click()
        expect(frame.locator("#runs")).to_contain_text(f"Root cause: page_top {waiting} (missing). It has no run.")
        screenshot(page, "waiting")
    finally:
        stack.trigger("page_top", waiting)

    cell(frame, "reader", failed, "failed").click()
    expect(frame.locator("#runs")).to_contain_text(f"Root cause: source {failed} (failed). Its task work failed.")
    expect(frame.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    screenshot(page, "failed-light")
    page.emulate_media(color_scheme="dark")  # Airflow follows the system, and the page follows Airflow.
    expect(frame.locator("html")).to_have_attribute("style", "color-scheme: dark;")
    screenshot(page, "failed-dark")
    frame.get_by_role("link", name="Log", exact=True).click()
    expect(page).to_have_url(re.compile(r"/dags/source/runs/[^/]+/tasks/work"))


def test_one_button_runs_a_day_again_with_everything_downstream_once(stack, visit, login):
    day, missing, page = "2005-03-01", "2005-03-02", visit(login)
    for dag_id in CHAIN:
        stack.trigger(dag_id, day)
    settle(stack, CHAIN, day)
    frame = open_pipelines(page, day, missing)
    cell(frame, "page_top", day, "done").click()
    frame.get_by_role("button", name="Re-run…").click()
    dialog = frame.get_by_role("dialog")
    dialog.locator("[name=last]").fill(missing)
    expect(dialog.get_by_role("rowheader")).to_have_text(["page_top", "page_middle", "page_plain"])
    screenshot(page, "rerun")
    dialog.get_by_role("button", name="Start 4 runs").click()
    expect(frame.get_by_role("status")).to_have_text("Asked for 4 runs.")

    settle(stack, CHAIN, day, missing)
    assert times_run(stack, CHAIN, day) == dict.fromkeys(CHAIN, TWICE) | {"page_opted_out": ONCE}
    assert times_run(stack, CHAIN, missing) == {"page_top": ONCE}
    noted = f"""SELECT dag_id, owner FROM log JOIN dag_run USING (dag_id, run_id) WHERE event = 'run again'
                AND dag_run.logical_date::date IN ('{day}', '{missing}') AND starts_with(dag_id, 'page_') ORDER BY 1"""
    assert [tuple(row.values()) for row in stack.sql(noted, "airflow")] == [
        ("page_middle", "keeper"),
        *((dag_id, login["username"]) for dag_id in ("page_plain", "page_top", "page_top")),
    ]
    expect(cell(frame, "page_opted_out", day, "stale")).to_be_visible()

    outdated = one_day("page_top", day) | {"digest": "of another preview"}
    assert page.request.post(f"{PAGE}/api/rerun", data=outdated, headers=OWN).status == 409


def test_names_are_text_and_nothing_is_loaded_from_outside(stack, visit, login):
    day, page, asked = "2005-04-01", visit(login), []
    stack.trigger("page_markup", day)
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{PAGE}/?first={day}&last={day}")
    cell(page, "page_markup", day, "failed").click()
    expect(page.locator("#runs")).to_contain_text("There is no DAG '<img src=x onerror=alert(1)>'.")
    expect(page.locator("img")).to_have_count(0)
    hosts = {urlsplit(url).netloc for url in asked if not url.startswith("data:")}
    assert hosts == {urlsplit(login["url"]).netloc}


@pytest.fixture(scope="module")
def week_of_facts(stack):
    """The fourth day has a tenth of the others' rows."""
    days = days_from("2005-10-03", 7)
    tell(stack, "page_facts", days[3], "120")
    stack.wait_for_dag("page_facts")
    stack.cli("backfill", "page_facts", "--from", days[0], "--to", days[-1])
    return days


def open_facts(page, days):
    page.goto(f"{PAGE}/?first={days[0]}&last={days[-1]}&unlinked=true")
    return page


@pytest.mark.long
def test_a_cell_shows_its_facts_as_text_and_why_it_ran_again(stack, visit, login, week_of_facts):
    day, page = week_of_facts[0], open_facts(visit(login), week_of_facts)
    cell(page, "page_facts", day, "done").click()
    facts = page.get_by_label("Recorded by work")
    expect(facts).to_contain_text("rows 1,200 total 120.00 note <img src=x onerror=alert(1)> digest ")
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("#runs")).not_to_contain_text("Ran again")

    tell(stack, "page_facts", day, "1300")
    page.get_by_role("button", name="Re-run…").click()
    page.get_by_role("button", name="Start 1 run").click()
    expect(facts).to_contain_text("rows 1,300 total 130.00")
    expect(page.locator("#runs")).to_contain_text(re.compile(f"Ran again on .*: Backfill .* by {login['username']}"))
    screenshot(page, "facts")


@pytest.mark.long
def test_a_chart_marks_the_odd_day_and_works_by_keyboard(visit, login, week_of_facts):
    odd, last, page = week_of_facts[3], week_of_facts[-1], open_facts(visit(login), week_of_facts)
    page.get_by_role("button", name="Chart of page_facts").press("Enter")
    expect(page.get_by_role("img", name="unusually")).to_have_accessible_name(f"rows on {odd}: 120, unusually low")

    picker = page.get_by_label("Fact of page_facts")
    picker.press("ArrowDown")
    expect(bar(page, "total", last)).to_have_accessible_name(f"total on {last}: 120")
    bar(page, "total", odd).click()
    expect(page.locator("#detail-title")).to_have_text(f"page_facts on {odd}")
    page.emulate_media(color_scheme="dark")
    screenshot(page, "chart-dark")

    page.get_by_role("button", name="Show").click()
    expect(page).to_have_url(re.compile("chart=page_facts"))
    expect(bar(page, "rows", last)).to_be_visible()
    page.get_by_role("button", name="Chart of page_facts").press("Enter")
    expect(picker).to_have_count(0)


@pytest.mark.long
def test_an_outdated_cell_names_the_file_that_changed(stack, visit, login, week_of_facts):
    day, page = week_of_facts[-1], open_facts(visit(login), week_of_facts)
    with edited(stack.dags / "tests/page_facts.sql", "1", "2"):
        cell(page, "page_facts", day, "outdated").click()
        expect(cell(page, "page_facts", day, "outdated")).to_have_text("≠")
        expect(page.get_by_role("rowheader", name="page_facts")).to_contain_text("7 outdated")
        expect(page.locator("#runs")).to_contain_text("dags/tests/page_facts.sql")
        expect(page.locator("#runs")).to_contain_text("stack backfill page_facts --stale")
        screenshot(page, "outdated")
    expect(cell(page, "page_facts", day, "done")).to_be_visible()


def test_nothing_is_served_without_a_login(visit):
    nobody = visit().request
    for path in ("", "page.js", "api/grid", "api/cell", "api/series", "api/rerun"):
        assert nobody.get(f"{PAGE}/{path}").status == 401, path
    order = one_day("page_top", "2005-05-01") | {"digest": ""}
    assert nobody.post(f"{PAGE}/api/rerun", data=order, headers=OWN).status == 401


def test_a_viewer_cannot_rerun(stack, visit, login):
    day, page = "2005-05-02", visit(new_user(stack, "Viewer"))
    stack.wait_for_dag("page_top")
    page.goto(f"{PAGE}/?first={day}&last={day}")
    cell(page, "page_top", day, "missing").click()
    expect(page.get_by_role("button", name="Re-run…")).to_be_disabled()
    order = order_for(visit(login), "page_top", day)
    refusal = page.request.post(f"{PAGE}/api/rerun", data=order, headers=OWN)
    assert (refusal.status, refusal.json()["detail"]) == (403, "You may not edit the runs of page_top.")
    assert times_run(stack, CHAIN, day) == {}


def test_a_viewer_finds_the_page_in_the_menu(stack, visit):
    page = visit(new_user(stack, "Viewer"))
    page.goto("/")
    expect(page.get_by_role("link", name="Pipelines")).to_be_visible()


def test_a_user_with_rights_to_one_dag_sees_and_reruns_no_other(stack, visit):
    day, dags = "2005-06-02", CHAIN[:3]
    run_id = stack.trigger("page_middle", day)
    rights = [(can, what) for can in ("can_read", "can_edit") for what in ("DAG:page_middle", "DAG Runs")]
    page = visit(new_user(stack, rights=rights))
    try:
        stack.wait_for_task("page_middle", run_id, "wait_for_page_top", "deferred")
        page.goto(f"{PAGE}/?first={day}&last={day}&unlinked=true")
        cell(page, "page_middle", day, "waiting").click()
        expect(page.locator("#runs")).to_contain_text("The cause is in a DAG that you may not see.")
        expect(page.get_by_role("rowheader")).to_have_text(["page_middle"])
        assert "page_top" not in page.request.get(f"{PAGE}/api/grid").text()
        for route in ("cell", "series"):
            other = page.request.get(f"{PAGE}/api/{route}", params=one_day("page_top", day) | {"day": day})
            assert other.status == 404
    finally:
        stack.trigger("page_top", day)

    stack.trigger("page_plain", day)
    settle(stack, dags, day)
    refusal = page.request.get(f"{PAGE}/api/rerun", params=one_day("page_middle", day))
    assert refusal.status == 403
    assert "page_plain" not in refusal.text()


def test_another_site_cannot_make_the_browser_rerun(stack, visit, login, tmp_path):
    day, page, target = "2005-07-01", visit(login), f"{login['url'].rstrip('/')}{PAGE}/api/rerun"
    stack.wait_for_dag("page_top")
    order = order_for(page, "page_top", day)
    # A form of this kind sends `name=value`, which here makes the order in valid JSON.
    field = escape(json.dumps(order)[:-1] + ', "rest": "')
    (tmp_path / "index.html").write_text(
        f'<form method="post" enctype="text/plain" action="{target}">'
        f'<button name="{field}" value="&quot;}}">Send</button></form>'
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        # The same host on another port is the hard case: the browser sends the login cookie from there.
        page.goto(f"http://{urlsplit(login['url']).hostname}:{site.server_port}/")
        site.shutdown()
    with page.expect_response(target) as sent:
        page.get_by_role("button", name="Send").click()
    # From HTTP to HTTPS the browser holds the cookie back, so behind the proxy nobody is logged in.
    assert sent.value.status in ((401, 403) if target.startswith("https:") else (403,))
    assert page.request.post(target, data=order).status == 403
    assert page.request.post(target, data=order, headers=OWN | {"Sec-Fetch-Site": "same-site"}).status == 403
    assert times_run(stack, CHAIN, day) == {}
