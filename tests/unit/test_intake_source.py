"""Declaring a source."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime

import jinja2
import pytest

from stackkit.intake import settings
from stackkit.periods import Cadence
from support.intake import ORDERS

HOURLY = replace(ORDERS, path="/in/%Y-%m-%dT%H.csv")


def test_a_day_is_named_and_bounded_by_the_local_calendar():
    period = Cadence("0 6 * * *", "Pacific/Auckland").period_at(datetime(2012, 3, 1, 20, tzinfo=UTC))

    assert ORDERS.slot(period).path == "/sales/orders_2012-03-02.csv"
    assert [bound.isoformat() for bound in ORDERS.bounds(period)] == [
        "2012-03-02T00:00:00+13:00",
        "2012-03-03T00:00:00+13:00",
    ]


def test_each_hour_of_a_long_day_has_its_own_name():
    day = date(2012, 10, 28)
    hours = list(Cadence("0 * * * *", "Europe/London").periods_of_days(day, day))

    assert len({HOURLY.slot(hour).path for hour in hours}) == 25


def test_hours_are_whole_utc_hours_where_local_ones_begin_at_half_past():
    period = Cadence("0 * * * *", "Asia/Kolkata").period_at(datetime(2012, 3, 1, 5, 45, tzinfo=UTC))

    assert HOURLY.slot(period).path == "/in/2012-03-01T05.csv"
    assert HOURLY.bounds(period) == (datetime(2012, 3, 1, 5, tzinfo=UTC), datetime(2012, 3, 1, 6, tzinfo=UTC))


@pytest.mark.parametrize("path", ["/in/orders.csv", "/in/%Y-%m.csv", "/in/{{ ds }}.csv", "/in/%Y%m%d.csv.gz"])
def test_a_pattern_that_cannot_work_is_refused(path):
    with pytest.raises(ValueError, match="Source orders"):
        replace(ORDERS, path=path)


def test_watch_survives_jinja():
    source = replace(ORDERS, name="{{ odd }} {% name")

    assert json.loads(jinja2.Template(source.watch).render())["name"] == source.name


def test_closed_days_are_weekdays_and_dates(monkeypatch):
    monkeypatch.setenv("ORDERS_CLOSED_DAYS", "sat, Sunday,2012-03-01")

    assert [day for day in range(1, 8) if ORDERS.excuse(date(2012, 3, day))] == [1, 3, 4]


def test_a_mistyped_closed_day_shows_when_the_dag_is_built(monkeypatch):
    monkeypatch.setenv("ORDERS_CLOSED_DAYS", "Sab")

    with pytest.raises(ValueError, match="ORDERS_CLOSED_DAYS has 'Sab'"):
        ORDERS.wait()


@pytest.mark.parametrize("value", ["1h", "-1", "nan"])
def test_a_setting_must_be_a_number(monkeypatch, value):
    monkeypatch.setenv("INTAKE_WAIT_TIMEOUT", value)

    with pytest.raises(ValueError, match="INTAKE_WAIT_TIMEOUT"):
        settings.number("INTAKE_WAIT_TIMEOUT")
