"""Decisions about a period that depend on the clock, and how many re-runs may start."""

from dataclasses import replace
from datetime import date, timedelta

import pytest

from stackkit.periods import Cadence
from stackops.pipelines.findings import Clock
from stackops.pipelines.graph import Graph
from stackops.pipelines.outline import DagOutline
from stackops.pipelines.records import Record, Run, Task
from stackops.pipelines.starting import room
from stackops.pipelines.states import PeriodState, period_state

DAILY = Cadence("0 0 * * *")
FRIDAY = DAILY.period_of_day(date(2024, 5, 3))
SALES = DagOutline("sales", DAILY, scheduled=True, business_days=True)
END, NOW = FRIDAY.end.timestamp(), FRIDAY.end


def state(began, now, outline=SALES, following_since=0):
    run = Run(
        "a_run", "success", began, began + 1, {"load": Task(("success",), began, began + 1)}, length=86400, due=END
    )
    place = "sales", outline.cadence.period_of_day(FRIDAY.day)
    found = period_state(Graph({"sales": outline}), place, Record(run), [], Clock(now, following_since))
    return found.state, found.ready


def test_d11_a_run_that_came_too_early_is_repeated_once_the_period_is_over():
    assert state(began=END - 3600, now=END - 60) == ("incomplete", False)
    assert state(began=END - 3600, now=END) == ("stale", True)
    assert state(began=END, now=END + 60) == ("done", False)


def test_d11_is_not_repeated_for_an_upgrade():
    assert state(began=END - 3600, now=END + 9, following_since=END + 5) == ("stale", False)


def test_a_run_for_a_shorter_period_than_the_schedule_has_now_is_not_done():
    assert state(END + 1e6, END + 2e6, replace(SALES, cadence=Cadence("0 0 * * 1-5"))) == ("unknown", False)


RUNNING, HELD_UP = PeriodState("running"), PeriodState("waiting", cause=("sales", FRIDAY))


@pytest.mark.parametrize(
    ("limit", "under_way", "next_run_in", "expected"),
    [
        (4, [RUNNING], timedelta(hours=9), 3),
        (4, [RUNNING], timedelta(minutes=9), 2),
        (1, [], timedelta(minutes=9), 1),
        (1, [], timedelta(), 0),
        (1, [RUNNING], timedelta(hours=9), 0),
        (1, [HELD_UP], timedelta(), 1),
    ],
)
def test_reruns_leave_room_for_the_next_scheduled_run(limit, under_way, next_run_in, expected):
    assert room(limit, under_way, NOW + next_run_in, NOW) == expected
