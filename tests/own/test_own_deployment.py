"""From the installed wheel to a deployment that works, following the manual word for word."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from support.deployment import Deployment
from support.installing import build_wheel, install, run
from support.isolation import ROOT

pytestmark = [pytest.mark.long, pytest.mark.stack]


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    command = install(build_wheel(ROOT, folder / "dist"), folder / "venv")
    run(command, "init", "pipelines", cwd=folder)
    deployment = Deployment(folder / "pipelines", source=None)
    try:
        run(command, "up", cwd=deployment.root)
        yield deployment
    finally:
        deployment.destroy()


def test_the_main_job_turns_green(own):
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    own.wait_for_dag("customers")
    own.wait_for_day("customers", yesterday, timeout=600)
    assert own.sql("SELECT 1 FROM customers LIMIT 1")


def test_your_first_dag(own):
    blocks = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (own.root / "docs/first-dag.md").read_text())
    assert {language for language, _ in blocks} == {"sh", "sql", "python", "text"}
    printed = ""
    for language, text in blocks:
        if language == "sh":
            printed = run("sh", "-ec", text, cwd=own.root).stdout
        elif language == "text":
            assert printed.endswith(text)
        else:
            path = own.root / text.split()[1]
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
    assert len(own.sql("SELECT * FROM order_reports")) == 2
    assert len(own.sql("SELECT * FROM order_reports", "warehouse_test")) == 1
