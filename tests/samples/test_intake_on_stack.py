"""Files that come late, in part or corrected, on the real stack. These tests keep to the year 2012."""

from datetime import date

import pytest

from support.sales import HEADER
from support.waiting import wait_until


def day_file(day, rows, price="1.25"):
    """No row has a customer, so `customers` stays right without running."""
    lines = [f"{number},10001,MUG,2,{day} 09:00:00,{price},,France" for number in range(1, rows + 1)]
    return "\n".join([",".join(HEADER), *lines, ""]).encode()


def send(stack, day, content):
    stack.upload(f"sales_{day}.csv", content)


def figures(stack, day):
    total = "coalesce(sum(quantity * unit_price), 0)"
    (row,) = stack.sql(f"SELECT count(*), {total} AS sum FROM sales WHERE sale_date = '{day}'")
    return int(row["count"]), float(row["sum"])


def outcomes(stack, day):
    query = f"SELECT outcome FROM intake_ledger WHERE source = 'sales' AND period = '{day}' ORDER BY id"
    return [row["outcome"] for row in stack.sql(query)]


def wait_for_figures(stack, day, expected):
    wait_until(lambda: figures(stack, day) == expected, f"{expected} in the sales of {day}")
    stack.wait_for_day("sales", day)


def test_a_week_with_a_closed_saturday_backfills(stack):
    open_days = [date(2012, 2, number) for number in (1, 2, 3, 5, 6, 7, 8)]
    for day in open_days:
        send(stack, day, day_file(day, rows=day.day))

    stack.cli("backfill", "sales", "--from", "2012-02-01", "--to", "2012-02-08")

    assert stack.sql(
        "SELECT sale_date, count(*), sum(quantity * unit_price) FROM sales"
        " WHERE sale_date BETWEEN '2012-02-01' AND '2012-02-08' GROUP BY 1 ORDER BY 1"
    ) == [{"sale_date": str(day), "count": str(day.day), "sum": f"{day.day * 2.5:.2f}"} for day in open_days]
    assert outcomes(stack, "2012-02-04") == ["missing"]


def test_a_late_upload_that_stalls_is_finished_corrected_and_sent_again_broken(stack):
    day = date(2012, 3, 1)
    run_id = stack.trigger("sales", day)
    assert stack.finish("sales", run_id) == "failed"
    assert "/sales/sales_2012-03-01.csv" in stack.log("sales", run_id, "wait_for_file")

    send(stack, day, day_file(day, rows=10))  # It stalls at the end of a row, so it looks whole.
    wait_for_figures(stack, day, (10, 25))

    send(stack, day, day_file(day, rows=20))
    wait_for_figures(stack, day, (20, 50))

    send(stack, day, day_file(day, rows=20, price="2.00"))
    wait_for_figures(stack, day, (20, 80))

    send(stack, day, day_file(day, rows=5, price="2.00"))
    wait_until(lambda: "broken_resend" in outcomes(stack, day), "the broken re-send to be recorded")
    assert figures(stack, day) == (20, 80)

    assert stack.cli("backfill", "sales", "--from", day, "--to", day, "--rerun", check=False).returncode == 1
    assert figures(stack, day) == (20, 80)

    stack.cli("accept", "sales", day)
    wait_for_figures(stack, day, (5, 20))


@pytest.mark.long
def test_an_upload_that_stalls_within_a_row_ends_with_all_its_rows(stack):
    day = date(2012, 3, 2)
    whole = day_file(day, rows=20)
    send(stack, day, whole[: whole.index(b"11,10001") + 8])
    assert stack.finish("sales", stack.trigger("sales", day)) == "failed"
    assert outcomes(stack, day) == ["refused"]

    send(stack, day, whole)

    wait_for_figures(stack, day, (20, 50))


def test_an_hour_is_skipped_until_its_file_comes(stack):
    day = date(2012, 3, 5)
    run_id = stack.trigger("web_events", day)
    assert stack.finish("web_events", run_id) == "success"
    assert set(stack.task_states("web_events", run_id).values()) == {"skipped"}

    events = b"event_id,occurred_at,visitor_id,page,event_type\ne1,2012-03-05T00:03:00Z,v1,/,view\n"
    stack.upload("web_events_2012-03-05T00.csv", events, folder="web_events")

    wait_until(lambda: set(stack.task_states("web_events", run_id).values()) == {"success"}, "the hour to run again")
    assert stack.sql("SELECT event_id FROM web_events WHERE event_hour = '2012-03-05 00:00Z'") == [{"event_id": "e1"}]
    stack.exec("airflow-worker", "test", "-s", "/opt/airflow/data/archive/web_events/2012-03-05/00.parquet")
