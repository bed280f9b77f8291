"""A snapshot of `customer_segments` reads all earlier days, so it follows a correction to any of them."""

import pytest

from support.figures import days_from
from support.following import not_right, settle, times_run
from support.isolation import ROOT
from support.sales import invariant_holds, sales_file
from support.waiting import wait_until

DAGS = ("sales", "customers", "customer_segments")
EXPECTED = ROOT / "dags/samples/customer_segments/sql/expected_segments.sql"


def snapshot(stack, day):
    query = f"SELECT customer_id, segment FROM customer_segments WHERE segment_date = '{day}' ORDER BY customer_id"
    return stack.sql(query)


def plain_sql(stack, day):
    return stack.sql(EXPECTED.read_text().replace("%(day)s", f"'{day}'") + " ORDER BY customer_id")


@pytest.mark.long
@pytest.mark.usefixtures("in_step", "windows_on")
def test_a_corrected_description_stops_at_customers(stack):
    day = days_from("1999-12-06", 1)[0]  # The next test's snapshots read this day, so it is corrected first.
    stack.upload(f"sales_{day}.csv", content := sales_file(day))
    stack.cli("backfill", "customer_segments", "--upstream", "--from", day, "--to", day)

    corrected = content.replace(b"BLUE ENAMEL MUG", b"GREEN ENAMEL MUG")
    assert corrected != content
    stack.upload(f"sales_{day}.csv", corrected)
    wait_until(lambda: times_run(stack, DAGS, day)["customers"][1] == 2, "customers to follow", interval=2)
    settle(stack, DAGS, day, timeout=600)

    assert [times_run(stack, DAGS, day)[dag_id] for dag_id in DAGS] == [("success", 2), ("success", 2), ("success", 1)]
    assert invariant_holds(stack, {day: corrected})
    assert snapshot(stack, day) == plain_sql(stack, day) != []
    assert not_right(stack, DAGS, day) == []


@pytest.mark.long
@pytest.mark.usefixtures("in_step", "windows_on")
def test_d1_later_snapshots_are_right_after_a_correction(stack):
    # Before every day that another test leaves failed, since a snapshot waits for all earlier days.
    first, *_, last = days = days_from("2000-01-03", 3)
    files = {day: sales_file(day) for day in days}
    stack.upload_all({f"sales_{day}.csv": content for day, content in files.items()})
    stack.cli("backfill", "customer_segments", "--upstream", "--from", first, "--to", last)
    before = snapshot(stack, last)

    files[first] = sales_file(first, seed=1)
    stack.upload(f"sales_{first}.csv", files[first])
    wait_until(lambda: invariant_holds(stack, files), "the correction", interval=2)
    settle(stack, DAGS, first, last, timeout=600)

    assert snapshot(stack, last) != before
    for day in days:
        assert snapshot(stack, day) == plain_sql(stack, day) != []
    assert not_right(stack, DAGS, first, last) == []
