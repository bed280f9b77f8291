"""A DAG whose first run waits for a run from before its upstream began."""

from collections.abc import Iterator
from datetime import UTC, datetime

from airflow.timetables.base import DagRunInfo

from stackkit.links.matching import upstream_span
from stackops.airflow_compat.dag_files import DatabaseFacts
from stackops.check import awaited
from stackops.check.calendars import Calendar
from stackops.check.findings import Finding
from stackops.check.parsing import Parsed
from stackops.check.references import Reference


def begins_too_early(sensor: Reference, upstream: Parsed, facts: DatabaseFacts) -> Iterator[Finding]:
    """Only the database can tell whether someone has long since got the DAG going."""
    if sensor.owner.dag.dag_id in facts.succeeded or sensor.is_optional:
        return
    own, theirs = Calendar(sensor.owner).first_run(), Calendar(upstream).first_run()
    if not own or not theirs or not theirs.logical_date:
        return
    begins = min(theirs.logical_date, facts.first_runs.get(sensor.target, theirs.logical_date))
    if sensor.is_wait_for:
        label = _period_before(sensor, upstream, own, begins)
        fix = f"Let this DAG begin no earlier than {sensor.target}, with first_day or start_date"
    else:
        label = _date_before(sensor, own, begins)
        fix = "Use stackkit.wait_for, which leaves out earlier periods from before a DAG began"
    if label:
        problem = f"The first run waits for {sensor.target} {label}, which is before that DAG's first run."
        yield sensor.finding("schedule", problem, f"{fix}, or run {sensor.target} for the time before.")


def _period_before(link: Reference, upstream: Parsed, run: DagRunInfo, begins: datetime) -> str | None:
    """`wait_for` leaves out what is earlier than the run's own period, but never the whole of that period."""
    assert run.logical_date
    own, theirs = link.owner.outline.periods(), upstream.outline.periods()
    same_time = upstream_span(own, own.period_of_date(run.logical_date), theirs)
    last = awaited.last_period(link, upstream, run.logical_date)
    assert same_time.end
    too_early = last in same_time and same_time.end <= theirs.period_of_date(begins).start
    return theirs.label(last) if too_early else None


def _date_before(sensor: Reference, run: DagRunInfo, begins: datetime) -> str | None:
    assert run.logical_date
    dates = awaited.asked(sensor, run.logical_date, run.data_interval)
    early = [each for each in dates if isinstance(each, datetime) and each.tzinfo and each < begins]
    return f"at {min(early).astimezone(UTC):%Y-%m-%d %H:%M} UTC" if early else None
