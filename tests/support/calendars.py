"""Time zones with awkward clock changes, and what their days are according to the standard library."""

from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pendulum
from airflow.timetables.base import TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable
from hypothesis import settings
from hypothesis import strategies as st

DAY, HOUR, MINUTE = timedelta(days=1), timedelta(hours=1), timedelta(minutes=1)

# The days on which clocks went forward and back.
CHANGES = {
    "Europe/Berlin": (date(2024, 3, 31), date(2024, 10, 27)),
    "America/Los_Angeles": (date(2024, 3, 10), date(2024, 11, 3)),
    "America/St_Johns": (date(2024, 3, 10), date(2024, 11, 3)),  # Half an hour off.
    "America/Havana": (date(2024, 3, 10), date(2024, 11, 3)),  # No midnight, then two.
    "America/Santiago": (date(2024, 9, 8), date(2024, 4, 6)),  # No midnight, then 23:00 twice.
    "Australia/Lord_Howe": (date(2024, 10, 6), date(2024, 4, 7)),  # Changes by half an hour.
}
ZONES = [*CHANGES, "UTC", "Asia/Kolkata", "Pacific/Kiritimati"]
CHANGE_DAYS = [(zone, day) for zone, days in CHANGES.items() for day in days]

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
any_day = st.dates(date(2020, 1, 1), date(2025, 12, 31))
zone_and_day = st.one_of(
    st.builds(lambda at, days: (at[0], at[1] + days * DAY), st.sampled_from(CHANGE_DAYS), st.integers(-2, 2)),
    st.tuples(st.sampled_from(ZONES), any_day),
)
daily_crons = st.builds("{} {} * * *".format, st.sampled_from([0, 15, 30]), st.sampled_from([0, 1, 2, 3, 6, 19, 23]))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def instants_of(zone, day, step=15 * MINUTE):
    """Every instant, `step` apart, at which a calendar in that zone shows `day`."""
    first = datetime.combine(day - DAY, time(), UTC)
    instants = (first + index * step for index in range(3 * DAY // step))
    return [instant for instant in instants if instant.astimezone(ZoneInfo(zone)).date() == day]


def runs_of(timetable, first, last):
    """The runs that Airflow makes with a timetable, one after the other, as its scheduler does."""
    limits = TimeRestriction(pendulum.instance(first), pendulum.instance(last), catchup=True)
    runs = [None]
    while run := timetable.next_dagrun_info_v2(last_dagrun_info=runs[-1], restriction=limits):
        runs.append(run)
    return runs[1:]


def ticks_of(cron, zone, first, last):
    """The logical dates that Airflow's own cron timetable gives."""
    return [run.logical_date for run in runs_of(CronTriggerTimetable(cron, timezone=zone), first, last)]


class NoHolidays(CronTriggerTimetable):
    """Leaves out the Fourth of July."""

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        run = super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        if run and run.run_after.in_timezone("America/Chicago").format("MM-DD") == "07-04":
            return self.next_dagrun_info(last_automated_data_interval=run.data_interval, restriction=restriction)
        return run
