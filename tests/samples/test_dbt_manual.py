"""The manual's page on dbt, word for word in a new deployment, and then a week of sales with a correction."""

import csv
import io
import re
from collections import Counter
from decimal import Decimal

import pytest

from support.dbt import write_files
from support.deployment import Deployment
from support.installing import build_wheel, install, run
from support.isolation import ROOT
from support.waiting import wait_until
from support.week import rows_in, week_of_sales

pytestmark = [pytest.mark.long, pytest.mark.stack]

BLOCKS = re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / "docs/dbt.md").read_text())
WEEK = week_of_sales()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    command = install(build_wheel(ROOT, folder / "dist"), folder / "venv")
    run(command, "init", "pipelines", cwd=folder)
    quick = {"INTAKE_SETTLE_TIME": "1", "INTAKE_WATCH_INTERVAL": "3"}
    deployment = Deployment(folder / "pipelines", source=None, SALES_CLOSED_DAYS="Sat", **quick)
    try:
        deployment.cli("up", timeout=1800)
        yield deployment
    finally:
        deployment.destroy()


def follow(own, blocks):
    """Returns what the last commands printed."""
    for language, text in blocks:
        if language == "sh":
            printed = run("sh", "-ec", text, cwd=own.root).stdout
        else:
            write_files(own.root, {text.split()[1]: text})
    return printed


def revenue_in(files):
    revenue = Counter()
    for day, _, _, _, quantity, price, _, country in rows_in(files):
        revenue[day, country] += quantity * price
    return dict(revenue)


def revenue_built(own, first, last, database="warehouse"):
    rows = own.sql(f"SELECT * FROM shop.daily_revenue WHERE sale_date BETWEEN '{first}' AND '{last}'", database)
    assert len({(row["sale_date"], row["country"]) for row in rows}) == len(rows)
    return {(row["sale_date"], row["country"]): Decimal(row["revenue"]) for row in rows}


def assert_right(own, files):
    assert revenue_built(own, min(files), max(files)) == revenue_in(files)
    days = "SELECT sale_date FROM shop.daily_revenue"
    plain = f"SELECT country, sum(quantity * unit_price) AS revenue FROM sales WHERE sale_date IN ({days}) GROUP BY 1"
    assert own.sql("TABLE shop.country_revenue ORDER BY 1") == own.sql(f"{plain} ORDER BY 1")


def test_a_running_deployment_gets_dbt_with_its_first_dbt_pipeline(own):
    assert own.exec("airflow-worker", "test", "-e", "/opt/dbt", check=False).returncode == 1
    assert "dbt_tests" in follow(own, BLOCKS[:1])
    assert len(own.sql("TABLE shop.weekdays", "warehouse_test")) == 1
    assert own.exec("airflow-worker", "python", "-c", "import dbt", check=False).returncode == 1


def test_the_rest_of_the_page(own):
    assert "dbt_tests" in follow(own, BLOCKS[1:])
    assert own.sql("TABLE shop.country_revenue", "warehouse_test")
    assert own.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'shop'") == []
    own.cli("check")


def test_the_twin_passes_on_a_day_of_the_week(own):
    own.cli("samples", "remove")
    own.upload_all({f"sales_{day}.csv": content for day, content in WEEK.items()})
    own.cli("verify", "shop", "--date", day := min(WEEK))
    assert revenue_built(own, day, day, "warehouse_test") == revenue_in({day: WEEK[day]})


def test_a_backfill_of_the_week_equals_plain_sql(own):
    own.cli("backfill", "shop", "--from", min(WEEK), "--to", max(WEEK), "--upstream", timeout=1800)
    assert_right(own, WEEK)


def test_a_correction_that_removes_a_country_reaches_the_models(own):
    day = sorted(WEEK)[1]
    header, *rows = csv.reader(io.StringIO(WEEK[day].decode()))
    rarest = Counter(row[-1] for row in rows).most_common()[-1][0]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *(r for r in rows if r[-1] != rarest)])
    corrected = WEEK | {day: text.getvalue().encode()}
    assert revenue_in(corrected).keys() == revenue_in(WEEK).keys() - {(str(day), rarest)}

    own.upload(f"sales_{day}.csv", corrected[day])
    wait_until(
        lambda: (str(day), rarest) not in revenue_built(own, day, day),
        lambda: f"the correction: {own.periods('sales', day)} {own.periods('shop', day)}",
        600,
    )
    own.wait_for_day("shop", day)
    assert_right(own, corrected)


def test_a_day_in_the_terminal_builds_in_the_scratch_warehouse(own):
    day = min(WEEK)
    own.sql("DROP SCHEMA shop CASCADE", "warehouse_test")
    assert "OK created sql" in (done := own.cli("run", "shop", "--date", day)).stdout + done.stderr
    assert revenue_built(own, day, day, "warehouse_test") == revenue_in({day: WEEK[day]})


def test_the_password_is_in_no_log_and_no_file(own):
    search = ["grep", "-rlFf", "-", "/opt/airflow/logs", "/opt/airflow/data", "/tmp"]
    for name in ("warehouse_password", "scratch_password"):
        assert own.exec("airflow-worker", *search, stdin=own.secret(name), check=False).stdout == ""
    assert own.exec("airflow-worker", *search, stdin="OK created sql", check=False).stdout


def test_a_package_is_installed_and_used(own):
    files = {
        "common/dbt_project.yml": "name: common\n",
        "common/macros/seven.sql": "{% macro seven() %}7{% endmacro %}",
        "shop/dbt/packages.yml": "packages: [{local: ../../common}]\n",
        "shop/dbt/models/number.sql": "select {{ common.seven() }} as number",
    }
    write_files(own.dags, files)
    own.cli("dbt-deps")
    own.cli("verify", "shop", "--date", min(WEEK))
    assert own.sql("TABLE shop.number", "warehouse_test") == [{"number": "7"}]
