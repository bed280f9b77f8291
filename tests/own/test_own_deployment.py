"""From the installed package to a deployment that works, following the manual word for word."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from support.deployment import Deployment
from support.installing import build_wheel, install, run
from support.isolation import ROOT
from support.sales import WRONG_CUSTOMERS
from support.week import rows_in, rows_loaded, week_of_sales

pytestmark = [pytest.mark.long, pytest.mark.stack]


def code_blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", page.read_text())


@pytest.fixture(scope="module", params=["wheel", "git"])
def own(request, tmp_path_factory):
    """A git URL gives the last commit."""
    folder = tmp_path_factory.mktemp("own")
    package = build_wheel(ROOT, folder / "dist") if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    command = install(package, folder / "venv")
    run(command, "init", "pipelines", cwd=folder)
    deployment = Deployment(folder / "pipelines", source=None, SALES_CLOSED_DAYS="Sat")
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


def test_the_readmes_backfill(own):
    _, (_, commands) = code_blocks(ROOT / "README.md")
    *_, header, first, _, _, _, _ = run("sh", "-ec", commands, cwd=own.root).stdout.splitlines()
    assert header.startswith("customer_id,")
    assert first.split(",")[0] == own.sql("SELECT * FROM customers ORDER BY revenue DESC LIMIT 1")[0]["customer_id"]
    assert len(own.sql("SELECT DISTINCT sale_date FROM customer_invoices WHERE sale_date < '2011-01-01'")) == 3


def test_your_first_dag(own):
    blocks = code_blocks(ROOT / "docs/first-dag.md")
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


def test_its_own_tests_run_and_can_fail(own):
    assert " passed" in run(own.root / "scripts/test", cwd=own.root).stdout
    (broken := own.dags / "broken.py").write_text("import not_there\n")
    done = run(own.root / "scripts/test", cwd=own.root, check=False)
    broken.unlink()
    assert done.returncode == 1
    assert "not_there" in done.stdout


def test_the_made_up_rows_can_be_removed(own):
    assert own.sql("SELECT 1 FROM customers LIMIT 1")
    own.cli("samples", "remove")
    assert own.sql("SELECT 1 FROM sales UNION ALL SELECT 1 FROM customers") == []


def test_the_main_job_on_a_week_of_files(own, tmp_path):
    files = week_of_sales()
    for day, content in files.items():
        (tmp_path / f"sales_{day}.csv").write_bytes(content)
    assert own.cli("read", tmp_path / f"sales_{min(files)}.csv").stdout
    own.cli("upload", *tmp_path.iterdir())
    own.cli("backfill", "customers", "--from", min(files), "--to", max(files), "--upstream", "--rerun")
    assert rows_loaded(own, files) == rows_in(files)
    assert own.sql(WRONG_CUSTOMERS) == []
