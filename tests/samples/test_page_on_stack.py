"""The Pipelines page with the samples. The screenshot `pipelines-page` is the one in the README."""

import re

import pytest
from playwright.sync_api import expect

from support.browser import admin, bar, cell, chromium, new_page, open_pipelines, screenshot
from support.editing import edited
from support.figures import days_from
from support.following import settle, times_run
from support.sales import sales_file
from support.waiting import wait_until

DAGS = ("sales", "customers", "revenue_7d")


def test_a_day_without_its_file_is_traced_to_that_file(stack):
    day, login = "2005-08-03", admin(stack)
    with chromium() as browser:
        for dag_id in ("sales", "customers"):
            assert stack.finish(dag_id, stack.trigger(dag_id, day)) == "failed"
        page = new_page(browser, login["url"], login)
        page.goto("/plugin/pipelines")
        expect(page.frame_locator("iframe").get_by_role("rowheader", name="customers", exact=True)).to_be_visible()
        screenshot(page, "samples")

        frame = open_pipelines(page, "2005-08-01", "2005-08-07")
        cell(frame, "customers", day, "failed").click()
        expect(frame.locator("#runs")).to_contain_text(
            f"Root cause: sales {day} (failed). Its task wait_for_file failed. The file is sales_{day}.csv on sftp."
        )
        screenshot(page, "samples-failed")
        frame.get_by_role("link", name="Log", exact=True).click()
        expect(page).to_have_url(re.compile(r"/dags/sales/runs/[^/]+/tasks/wait_for_file"))


def busy_day(day, copies):
    header, *rows = sales_file(day).splitlines(keepends=True)
    return header + b"".join(rows * copies)


def leave_out_other_tests(page):
    """Their DAGs and alerts are on the same stack, and would fill the screenshot."""

    def only_the_shop(route):
        grid = route.fetch().json()
        (group,) = [row["group"] for row in grid["rows"] if row["dag_id"] == "sales"]
        rows = [row for row in grid["rows"] if row["group"] == group]
        route.fulfill(json=grid | {"rows": rows, "plans": [each for each in grid["plans"] if each["dag_id"] in DAGS]})

    page.route(re.compile(r"/pipelines/api/grid\?"), only_the_shop)
    page.route(re.compile(r"/stackkit/alerts\?"), lambda route: route.fulfill(json={"alerts": []}))


@pytest.mark.long
def test_the_page_shows_an_odd_day_a_corrected_one_and_those_that_older_code_made(stack):
    first, *_, last = days = days_from("2005-11-07", 12)
    odd, corrected, login = days[4], days[8], admin(stack)
    copies = dict(zip(days, [88, 96, 84, 102, 11, 0, 70, 94, 90, 105, 86, 98], strict=True))  # No file on Saturday.
    stack.upload_all({f"sales_{day}.csv": busy_day(day, count) for day, count in copies.items() if count})
    stack.pause("revenue_7d", False)
    for dag_id in DAGS:
        stack.cli("backfill", dag_id, "--from", first, "--to", last)
    stack.upload(f"sales_{corrected}.csv", busy_day(corrected, 92))
    wait_until(lambda: times_run(stack, DAGS, last)["revenue_7d"][1] == 2, "the correction to arrive", interval=2)
    settle(stack, DAGS, first, last)

    query = "samples/revenue/sql/insert_revenue_7d.sql"
    with chromium() as browser, edited(stack.dags / query, "%(day)s - 6", "%(day)s - 7 + 1"):
        page = new_page(browser, login["url"], login)
        page.set_viewport_size({"width": 1300, "height": 680})
        leave_out_other_tests(page)
        frame = open_pipelines(page, first, last)
        cell(frame, "revenue_7d", last, "outdated").click()
        expect(frame.locator("#runs")).to_contain_text(f"dags/{query}")
        stack.cli("backfill", "revenue_7d", "--stale", "--from", days[-3], "--to", last)
        expect(cell(frame, "revenue_7d", last, "done")).to_be_visible()

        cell(frame, "customers", corrected, "done").click()
        expect(frame.locator("#runs")).to_contain_text(re.compile(f"Ran again on .*sales {corrected}"))
        frame.get_by_role("button", name="Chart of sales").click()
        expect(bar(frame, "rows", odd)).to_have_accessible_name(f"rows on {odd}: 330, unusually low")
        cell(frame, "sales", corrected, "done").click()
        facts = re.compile(rf"rows 2,760 total [\d,.]+ file /sales/sales_{corrected}.csv corrected \d")
        expect(frame.get_by_label("Recorded by load")).to_contain_text(facts)
        expect(frame.locator("#plans li")).to_have_count(0)
        screenshot(page, "pipelines-page")
        page.unroute_all(behavior="ignoreErrors")
