"""The logical dates that a sensor asks for, worked out without running it."""

from datetime import datetime, timedelta
from typing import Any

import pendulum
from airflow.sdk.bases.decorator import determine_kwargs
from airflow.timetables.base import DataInterval

from stackkit.links.matching import upstream_periods
from stackkit.periods import Period
from stackops.check.parsing import Parsed
from stackops.check.references import Reference


def periods(link: Reference, upstream: Parsed, logical_date: datetime) -> tuple[Period, ...]:
    """Those that a `wait_for` awaits. Raises BrokenLink if a schedule has no periods."""
    own = link.owner.shape.periods()
    return upstream_periods(own, own.period_of_date(logical_date), upstream.shape.periods(), offset(link))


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
        options = determine_kwargs(function, [logical_date], context | {"context": context})
        result = function(logical_date, **options)
    except Exception:  # It needs more of a run than we have: its conf, an XCom, a variable.
        return []
    return result if isinstance(result, list) else [] if result is None else [result]


def _timing_is_mapped(task: Any) -> bool:
    mapped = task.expand_input.value if task.is_mapped else {}
    return not isinstance(mapped, dict) or bool({"execution_delta", "execution_date_fn"} & set(mapped))
