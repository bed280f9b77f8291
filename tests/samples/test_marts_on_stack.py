"""`marts` builds in the right order from an empty warehouse, and again over an existing one."""

from datetime import date, datetime
from urllib.parse import quote

import pytest

from support.sales import sales_file

FIRST, SECOND = date(2015, 3, 2), date(2015, 3, 3)
TABLES = ["invoices", "product_sales", "country_sales", "daily_summary"]
ORDER = [
    ("invoices", "country_sales"),
    ("country_sales", "daily_summary"),
    ("product_sales", "daily_summary"),
]


def build(stack, day):
    """Load the day and run `marts` for it. Returns the run's task instances by id."""
    stack.upload(f"sales_{day}.csv", sales_file(day))
    assert stack.finish("sales", stack.trigger("sales", day)) == "success"
    run_id = stack.trigger("marts", day)
    assert stack.finish("marts", run_id) == "success"
    found = stack.api.get(f"/dags/marts/dagRuns/{quote(run_id, safe='')}/taskInstances")["task_instances"]
    tasks = {task["task_id"]: task for task in found}
    for first, then in ORDER:
        ended, started = tasks[f"{first}.check"]["end_date"], tasks[f"{then}.exists"]["start_date"]
        assert datetime.fromisoformat(ended) <= datetime.fromisoformat(started)
    return tasks


@pytest.mark.long
def test_marts_builds_from_nothing_and_then_adds_a_day(stack):
    stack.sql("DROP SCHEMA IF EXISTS marts CASCADE")
    build(stack, FIRST)
    tasks = build(stack, SECOND)
    assert {tasks[f"{table}.create"]["state"] for table in TABLES} == {"skipped"}

    days = f"('{FIRST}', '{SECOND}')"
    built = stack.sql(f"SELECT day, revenue FROM marts.daily_summary WHERE day IN {days} ORDER BY day")
    assert len(built) == 2
    assert built == stack.sql(
        "SELECT sale_date AS day, sum(quantity * unit_price) AS revenue"
        f" FROM sales WHERE sale_date IN {days} GROUP BY day ORDER BY day"
    )
