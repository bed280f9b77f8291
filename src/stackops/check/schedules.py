"""Sensors whose upstream run never comes, or comes too late."""

import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import takewhile

from airflow.timetables.base import DagRunInfo

from stackkit.periods import DAY
from stackops.check import awaited
from stackops.check.calendars import Calendar
from stackops.check.findings import Finding
from stackops.check.parsing import Parsed
from stackops.check.references import Reference
from stackops.pipelines.outline import BrokenLink

Fault = tuple[str, str]  # The problem and its fix.
HOUR = timedelta(hours=1)
OTHER_SCHEDULE = "Change that schedule, or use an ExternalTaskSensor with execution_date_fn."


def never_meet(sensor: Reference, upstream: Parsed) -> Iterator[Finding]:
    own, other = Calendar(sensor.owner), Calendar(upstream)
    fault = _no_periods(sensor, upstream) if sensor.is_wait_for else _no_dates(sensor, own, other)
    if not fault and other.in_time:
        runs = own.samples()
        if sensor.is_wait_for:
            faults = (_fault_of_link(sensor, upstream, own, run) for run in runs)
        else:
            fix = cache(lambda: _to_meet(sensor, other, runs))
            faults = (_fault_of_sensor(sensor, other, run, fix) for run in runs)
        if sensor.is_optional:
            every = list(faults)
            fault = every[0] if every and all(every) else None
        else:
            fault = next(filter(None, faults), None)
    if fault:
        yield sensor.finding("schedule", *fault)


def _no_periods(link: Reference, upstream: Parsed) -> Fault | None:
    try:
        link.owner.outline.periods()
        upstream.outline.periods()
    except BrokenLink as error:
        return str(error), OTHER_SCHEDULE
    return None


def _no_dates(sensor: Reference, own: Calendar, other: Calendar) -> Fault | None:
    run = next(own.runs_from(datetime.now(UTC)), None) if own.in_time else None
    dates = awaited.asked(sensor, datetime.now(UTC), run.data_interval if run else None)
    for wrong in (each for each in dates if not isinstance(each, datetime)):
        problem = f"execution_date_fn gives a {type(wrong).__name__}, on which the sensor crashes."
        return problem, "Return a datetime, or a list of them."
    if not own.in_time and not own.only_assets:
        return None  # Whoever triggers it chooses the date.
    chooses = sensor.argument("execution_date_fn") or not dates
    if other.only_assets or (own.only_assets and not chooses):
        name = (other if other.only_assets else own).dag.dag_id
        problem = f"{name} is started by assets, and such runs have no logical date to meet on."
        return problem, "Use stackkit.wait_for, which meets by business day."
    if (own.drifts or other.drifts) and other.in_time and not chooses:
        name = (own if own.drifts else other).dag.dag_id
        problem = f"{name} runs at an interval without catchup, so its logical dates depend on when it began."
        return problem, f"Give {name} a cron expression, or use stackkit.wait_for."
    return None


def _fault_of_link(link: Reference, upstream: Parsed, own: Calendar, run: DagRunInfo) -> Fault | None:
    assert run.logical_date
    last = awaited.last_period(link, upstream, run.logical_date)
    cadence = link.owner.outline.periods()
    period = cadence.period_of_date(run.logical_date)
    what = f"The run for {cadence.label(period)} waits for {link.target} {upstream.outline.periods().label(last)}"
    if fault := _ended(what, last.logical_date, upstream.stored.end_date):
        return fault
    # A drifting run can start anywhere in its period. Assume the best.
    starts = cadence.due(period) + (period.end - period.start) if own.drifts else run.run_after
    wait = upstream.outline.periods().due(last) - starts
    unit, units = (DAY, "days") if cadence.once_a_day or upstream.outline.periods().once_a_day else (HOUR, "hours")
    earlier = math.floor((awaited.offset(link) - wait) / unit)
    return _late(link, what, wait, f"offset=timedelta({units}={earlier})")


def _fault_of_sensor(sensor: Reference, other: Calendar, run: DagRunInfo, fix: Callable[[], str]) -> Fault | None:
    assert run.logical_date
    if other.drifts:
        return None
    for date in awaited.asked(sensor, run.logical_date, run.data_interval):
        if not isinstance(date, datetime):
            continue
        date = date if date.tzinfo else date.replace(tzinfo=UTC)
        what = f"The run of {_shown(run.logical_date)} waits for {sensor.target} at {_shown(date)}"
        if not (found := other.run_at(date)):
            problem = f"{what}, but its schedule ({other.timetable.summary}) has no such logical date."
            return problem, fix()
        wait = found.run_after - run.run_after
        if fault := _ended(what, date, other.dag.end_date) or _late(sensor, what, wait, "execution_delta"):
            return fault
    return None


def _to_meet(sensor: Reference, other: Calendar, runs: list[DagRunInfo]) -> str:
    fix = f'Use stackkit.wait_for("{sensor.target}"), which works the runs out from both schedules'
    if sensor.argument("execution_date_fn"):
        return f"{fix}, or correct execution_date_fn."
    # Name an execution_delta only if it serves every run.
    dates = [run.logical_date for run in runs if run.logical_date]
    theirs = (run.logical_date for run in other.runs_from(dates[0] - DAY) if run.logical_date)
    if before := list(takewhile(lambda date: date <= dates[0], theirs)):
        delta = timedelta(seconds=dates[0].timestamp() - before[-1].timestamp())
        if all(other.run_at(date - delta) for date in dates):
            return f"{fix}, or set execution_delta=timedelta(minutes={delta.total_seconds() / 60:g})."
    return f"{fix}."


def _ended(what: str, logical_date: datetime, end_date: datetime | None) -> Fault | None:
    if end_date and logical_date > end_date:
        problem = f"{what}, which is after that DAG's end_date, {_shown(end_date)}."
        return problem, "Move or remove that end_date, or give this DAG one too."
    return None


def _late(sensor: Reference, what: str, wait: timedelta, shift: str) -> Fault | None:
    timeout = sensor.argument("timeout")
    seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
    if seconds is None or wait.total_seconds() <= 0 or wait.total_seconds() < seconds:
        return None
    hours = wait.total_seconds() / 3600
    problem = f"{what}, which is due {hours:g} h after it starts, but gives up after {seconds / 3600:g} h."
    return problem, f"Wait for an earlier run with {shift}, or set timeout=timedelta(hours={int(hours) + 2})."


def _shown(instant: datetime) -> str:
    return f"{instant.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
