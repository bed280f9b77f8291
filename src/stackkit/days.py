"""The business day of the running task."""

from datetime import date
from typing import Any

import jinja2
from airflow.sdk import get_current_context

from stackkit.periods import Period, cadence_of


def run_period(context: Any = None) -> Period:
    """The period that this run is for, whether it was scheduled, backfilled or triggered."""
    context = context or get_current_context()
    run = context["dag_run"]
    return cadence_of(context["dag"].timetable).period_of_run(run.logical_date, run.run_after)


def business_day(context: Any = None) -> date:
    """The day that this run is for. For a week or a month, its first day."""
    return run_period(context).day


@jinja2.pass_context
def business_day_macro(context: Any) -> date:
    return business_day(context)
