"""Whatever happens, `sales` ends up equal to the files, and `customers` to an aggregate of `sales`."""

import random
from datetime import date

import pytest

from stackctl.api import ApiError
from support.figures import days_from
from support.following import settle
from support.sales import assert_invariant, invariant_holds, sales_file
from support.waiting import wait_until

pytestmark = pytest.mark.usefixtures("in_step")

DAGS = ("sales", "customers")


def send(stack, files, days, seed):
    new = {day: sales_file(day, seed) for day in days}
    stack.upload_all({f"sales_{day}.csv": content for day, content in new.items()})
    files.update(new)


def backfill(stack, dag_id, days, *options, check=True):
    return stack.cli("backfill", dag_id, "--from", days[0], "--to", days[-1], *options, check=check)


def load(stack, days):
    files = {}
    send(stack, files, days, seed=0)
    for dag_id in DAGS:
        backfill(stack, dag_id, days)
    assert_invariant(stack, files)
    return files


def ends_right(stack, files):
    wait_until(lambda: invariant_holds(stack, files), "the invariant", timeout=240, interval=2)
    settle(stack, DAGS, min(files), max(files))
    assert_invariant(stack, files)


def test_corrections_reach_customers_by_a_clear_and_by_backfills_in_the_wrong_order(stack):
    days = days_from("2011-01-03", 3)
    files = load(stack, days)

    send(stack, files, days[1:2], seed=1)
    stack.clear("sales", stack.periods("sales", days[1])[0]["run_id"])
    ends_right(stack, files)

    send(stack, files, days, seed=2)
    backfill(stack, "customers", days, "--rerun")
    backfill(stack, "sales", days, "--rerun")
    ends_right(stack, files)


def test_customers_fails_with_sales_and_recovers_with_it(stack):
    day, files = date(2011, 2, 1), {}
    stack.upload(f"sales_{day}.csv", "InvoiceNo,Quantity\n1,2\n")
    for dag_id in DAGS:
        stack.trigger(dag_id, day)
    run_id = stack.wait_for_day("customers", day, "failed")
    assert f"sales {day} failed" in stack.log("customers", run_id, "wait_for_sales")
    send(stack, files, [day], seed=0)
    ends_right(stack, files)
    stack.wait_for_day("customers", day)


@pytest.mark.long
def test_a_good_file_and_then_a_refused_one_while_customers_is_paused(stack):
    [day] = days = days_from("2011-02-07", 1)
    files = load(stack, days)
    stack.pause("customers")
    try:
        send(stack, files, days, seed=1)
        accepted = f"SELECT 1 FROM intake_ledger WHERE period = '{day}' AND outcome = 'loaded'"
        wait_until(lambda: len(stack.sql(accepted)) == 2, "the correction")
        stack.upload(f"sales_{day}.csv", "InvoiceNo,Quantity\n" + "1,2\n" * 30)
        stack.wait_for_day("sales", day, "failed")
    finally:
        stack.pause("customers", False)
    stack.wait_for_day("customers", day, "failed")
    assert_invariant(stack, files)


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_a_random_mix_of_uploads_clears_and_backfills(stack, seed):
    chance, days = random.Random(seed), days_from(f"2011-0{2 + seed}-01", 5)
    files = load(stack, days)
    for step in range(1, 15):
        action, dag_id = (
            chance.choice(["upload", "upload", "clear", "clear", "backfill"]),
            chance.choice(DAGS),
        )
        first, last = sorted(chance.choices(range(len(days)), k=2))
        if action == "upload":
            send(stack, files, days[first : last + 1], seed=step)
        elif action == "clear":
            try:
                stack.clear(dag_id, stack.periods(dag_id, days[first])[0]["run_id"])
            except ApiError as error:
                assert error.status == 409  # The keeper cleared the same run at the same moment.
        else:
            backfill(stack, dag_id, days[first : last + 1], "--rerun")
    ends_right(stack, files)


@pytest.mark.long
@pytest.mark.disruptive
def test_ninety_days_on_one_worker_with_two_slots(stack):
    days, files = days_from("2009-01-01", 90), {}
    send(stack, files, days, seed=0)
    with stack.changed_settings(WORKER_SLOTS="2"):
        backfill(stack, "customers", days, "--upstream")
    assert_invariant(stack, files)
