"""Which period and which tasks a run is for."""

from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Any

from stackkit.periods import Cadence, UnsupportedSchedule, cadence_of
from stackops.airflow_compat.local_runs import suppliers
from stackops.errors import Problem
from stackops.pipelines.outline import nearest

When = str | date | None


def period(dag: Any, when: When, now: datetime) -> tuple[datetime, str]:
    """The logical date and the label of the period that holds `when`, or else of the last complete one."""
    try:
        cadence = cadence_of(dag.timetable)
    except UnsupportedSchedule:
        cadence = Cadence("0 0 * * *")
    moment = _parsed(when) if isinstance(when, str) else when
    if moment is None:
        chosen = cadence.period_of_run(None, now)
    elif isinstance(moment, datetime):
        chosen = cadence.period_at(moment.replace(tzinfo=moment.tzinfo or cadence.zone))
    else:
        chosen = next(cadence.periods_of_days(moment, moment), None) or cadence.period_of_day(moment)
    if chosen.logical_date > now:
        raise Problem(f"{cadence.label(chosen)} lies in the future, and Airflow runs no task for such a date.")
    return chosen.logical_date.astimezone(UTC), cadence.label(chosen)


def _parsed(text: str) -> date:
    try:
        return date.fromisoformat(text) if len(text) <= len("2024-12-31") else datetime.fromisoformat(text)
    except ValueError:
        raise Problem(f"{text!r} is not a day. Write it as 2024-12-31, or 2024-12-31T08 for an hour.") from None


def with_what_they_need(dag: Any, task_ids: Iterable[str]) -> set[str]:
    """These tasks, those whose results they take, and the setups and teardowns of them all."""
    chosen, open_ids = set(), list(task_ids)
    while open_ids:
        if (task_id := open_ids.pop()) not in dag.task_dict:
            hint = nearest(task_id, dag.task_ids) or f" It has: {', '.join(dag.task_ids)}."
            raise Problem(f"The DAG has no task {task_id!r}.{hint}")
        if task_id not in chosen:
            chosen.add(task_id)
            task = dag.task_dict[task_id]
            open_ids += [*suppliers(task), *(each.task_id for each in task.get_upstreams_only_setups_and_teardowns())]
    return chosen
