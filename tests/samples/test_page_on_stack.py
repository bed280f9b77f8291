"""The Pipelines page names the file at the root of the samples' trouble."""

import re

from playwright.sync_api import expect

from support.browser import admin, cell, chromium, new_page, open_pipelines, screenshot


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
