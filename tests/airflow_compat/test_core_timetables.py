"""What we take from Airflow's timetables beyond their public interface."""

import pendulum
import pytest
from airflow import sdk
from airflow.timetables.simple import NullTimetable
from airflow.timetables.trigger import CronTriggerTimetable

from stackkit.airflow_compat.timetables import core_timetable, timezone_of


def test_a_timetable_of_the_sdk_becomes_one_that_can_be_asked():
    timetable = core_timetable(sdk.CronTriggerTimetable("@daily", timezone="Asia/Tokyo"))
    assert type(timetable) is CronTriggerTimetable
    assert core_timetable(timetable) is timetable


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "UTC", -5 * 3600])
def test_the_zone_is_found_where_a_subclass_does_not_serialise_it(zone):
    class Fixed(CronTriggerTimetable):
        def serialize(self):
            return {}

    assert timezone_of(Fixed("@daily", timezone=pendulum.timezone(zone))) == zone


def test_a_timetable_may_have_no_zone():
    assert timezone_of(NullTimetable()) is None
