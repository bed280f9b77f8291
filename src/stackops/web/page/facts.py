"""What periods hold, for a cell and for a row's chart."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from decimal import Decimal
from typing import Any

from stackkit.periods import Period
from stackops.pipelines.facts import figures
from stackops.pipelines.view import View


def of_period(view: View, dag_id: str, period: Period) -> list[dict[str, Any]]:
    run = view.tracker.row(dag_id, period).record.finished
    tasks = sorted(run.tasks.items()) if run else []
    return [{"task_id": name, "values": task.facts} for name, task in tasks if task.facts]


def series(view: View, dag_id: str, periods: Iterable[Period], days: list[date]) -> list[dict[str, Any]]:
    """One for each figure of each task, with the periods of a day added up."""
    sums: dict[tuple[str, str], dict[date, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for period in periods:
        for task in of_period(view, dag_id, period):
            for name, value in figures(task["values"]).items():
                sums[task["task_id"], name][period.day] += value
    return [
        {"task_id": task_id, "name": name, "values": [float(by_day[day]) if day in by_day else None for day in days]}
        for (task_id, name), by_day in sorted(sums.items(), key=lambda each: (each[0][1] != "rows", each[0]))
    ]
