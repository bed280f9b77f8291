"""The logical dates that a sensor asks for, worked out without running it."""

from datetime import datetime, timedelta
from typing import Any

import pendulum
from airflow.timetables.base import DataInterval

from stackkit.links.matching import upstream_span
from stackkit.periods import INSTANT, Period
from stackops.airflow_compat.dag_files import call_with_context
from stackops.check.parsing import Parsed
from stackops.check.references import Reference


def last_period(link: Reference, upstream: Parsed, logical_date: datetime) -> Period:
    """The last that a `wait_for` awaits: a window adds only earlier ones. Raises BrokenLink if there are no periods."""
    own, theirs = link.owner.outline.periods(), upstream.outline.periods()
    period = own.period_of_date(logical_date)
    end = upstream_span(own, period, theirs, offset(link)).end
    assert end
    if upstream is link.owner and link.argument("link_options").get("window"):
        end = min(end, period.start)  # A window on the DAG itself stops short of the run's own period.
    return theirs.period_at(end - INSTANT)


def offset(link: Reference) -> timedelta:
    return timedelta(seconds=link.argument("link_options")["offset_seconds"])


def asked(sensor: Reference, logical_date: datetime, interval: DataInterval | None = None) -> list[Any]:
    """What a plain ExternalTaskSensor takes for its dates; nothing if only a run can tell."""
    if _timing_is_mapped(sensor.task):
        return []
    logical_date = pendulum.instance(logical_date)
    if not (function := sensor.argument("execution_date_fn")):
        return [logical_date - (sensor.argument("execution_delta") or timedelta())]
    context = {"dag": sensor.owner.dag, "task": sensor.task, "ds": logical_date.to_date_string()}
    if interval:
        context |= {"data_interval_start": interval.start, "data_interval_end": interval.end}
    try:
        result = call_with_context(function, logical_date, context | {"context": context})
    except Exception:  # It needs more of a run than we have: its conf, an XCom, a variable.
        return []
    return result if isinstance(result, list) else [] if result is None else [result]


def _timing_is_mapped(task: Any) -> bool:
    mapped = task.expand_input.value if task.is_mapped else {}
    return not isinstance(mapped, dict) or bool({"execution_delta", "execution_date_fn"} & set(mapped))
