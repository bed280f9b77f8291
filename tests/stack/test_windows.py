"""Windows, months and running totals follow a corrected file, unaided. These tests keep to 2014 and 2015."""

import json
from datetime import date

import pytest

from support.figures import Figures, days_from
from support.following import not_right, settle
from support.waiting import wait_until


def correct(figures, amounts, timeout=240):
    """Send the files and only watch. Returns how often each figure ran for it."""
    executions, runs = figures.executions(), figures.runs()
    figures.send(amounts)
    wait_until(figures.all_loaded, "the correction to be loaded", interval=1)
    settle(figures.stack, figures.dags, figures.days[0], figures.days[-1], timeout=timeout)
    assert figures.wrong() == {}
    assert not_right(figures.stack, figures.dags, figures.days[0], figures.days[-1]) == []
    caused = {kind: count - executions[kind] for kind, count in figures.executions().items()}
    assert figures.runs() - runs == len(amounts) + sum(caused.values())
    return caused


def assert_the_same_file_runs_nothing(figures, day):
    runs, seen = figures.runs(), len(figures.outcomes(day))
    figures.send({day: figures.sent[day]})
    assert wait_until(lambda: figures.outcomes(day)[seen:], "the keeper to see the file") == ["unchanged"]
    settle(figures.stack, figures.dags, figures.days[0], figures.days[-1])
    assert figures.runs() == runs


def test_d1_d2_a_correction_reaches_a_7_day_sum_a_month_to_date_and_a_running_total(stack):
    figures = Figures(stack, days := days_from("2014-03-30", 3), ["7_days", "to_date", "running"])
    figures.load()
    figures.backfill("amounts_7_days", days)
    figures.backfill("amounts_running", days)
    figures.backfill("amounts_to_date", days)
    assert len(figures.values()) == 9
    assert figures.wrong() == {}
    assert [each["left_out"] for each in stack.periods("amounts_7_days", days[0], days[-1])] == [6, 5, 4]

    assert correct(figures, {days[0]: 1100}) == {"7_days": 3, "to_date": 2, "running": 3}
    assert_the_same_file_runs_nothing(figures, days[0])


@pytest.mark.long
def test_59_days_with_28_january_corrected_take_7_and_1_and_32_runs(stack):
    figures = Figures(stack, days := days_from("2015-01-01", 59), ["7_days", "close", "running"])
    figures.load()
    for dag_id in figures.dags[1:]:
        figures.backfill(dag_id, days)
    assert figures.executions() == {"7_days": 59, "close": 2, "running": 59}
    assert figures.wrong() == {}

    assert correct(figures, {date(2015, 1, 28): 1127}, timeout=900) == {"7_days": 7, "close": 1, "running": 32}
    assert figures.values()["amounts_running", "2015-02-28"][0] == str(sum(figures.sent.values()))
    assert_the_same_file_runs_nothing(figures, date(2015, 1, 28))


@pytest.mark.long
def test_d3_mondays_run_covers_the_weekend_and_follows_a_correction_to_saturday(stack):
    figures = Figures(stack, days := days_from("2014-05-01", 5), ["weekdays"])  # Thursday to Monday
    figures.load()
    figures.backfill("amounts_weekdays", days)
    assert {day: value for (_, day), (value, _) in figures.values().items()} == {
        "2014-05-01": "100",
        "2014-05-02": str(101 + 102 + 103),
        "2014-05-05": "104",
    }
    assert correct(figures, {days[2]: 1102}) == {"weekdays": 1}


@pytest.mark.long
def test_d4_a_plain_monthly_dag_waits_for_sums_and_backfills_the_same_month(stack):
    figures = Figures(stack, days := days_from("2014-11-01", 30), ["plain_months"])
    for dag_id in figures.dags:
        stack.wait_for_dag(dag_id)
    figures.send(dict.fromkeys(days, 10))
    plan = json.loads(figures.backfill("amounts_plain_months", days, "--upstream", "--dry-run", "--json").stdout)
    assert plan["dags"][0]["to_run"] == [str(day) for day in days]
    figures.backfill("amounts_plain_months", days, "--upstream")
    assert figures.values() == {("amounts_plain_months", "2014-11-01"): ("300", "300")}


def test_d9_a_correction_that_is_held_back_shows_in_its_cell(stack):
    figures = Figures(stack, [day := date(2014, 7, 1)], [])
    figures.load()
    name = f"amounts_{day}.csv"
    stack.upload(f"{name}.sha256", f"{'0' * 64}  {name}\n")
    wait_until(lambda: "bad_checksum" in figures.outcomes(day), "the keeper to see the checksum")

    def cell():
        return stack.api.get("/pipelines/api/cell", prefix="/stackkit", dag_id="amounts", day=day)["runs"][0]

    wait_until(lambda: cell()["state"] == "held", cell)
    assert name in cell()["reason"]
    listed = stack.cli("stale", "amounts", check=False)
    assert listed.returncode == 1
    assert f"amounts {day} held: " in listed.stdout
