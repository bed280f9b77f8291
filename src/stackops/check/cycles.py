"""DAGs that wait for each other in a circle. A circle that leads back to an earlier run is no mistake."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from stackkit.periods import UnsupportedSchedule
from stackops.check import awaited
from stackops.check.calendars import Calendar
from stackops.check.findings import Finding
from stackops.check.parsing import Folder, Parsed
from stackops.check.references import Reference
from stackops.pipelines.outline import BrokenLink


def cycles(sensors: Iterable[Reference], folder: Folder) -> Iterator[Finding]:
    by_dag: dict[str, list[Reference]] = defaultdict(list)
    for sensor in sensors:
        by_dag[sensor.owner.dag.dag_id].append(sensor)
    reported: set[frozenset[str]] = set()
    for dag_id in list(by_dag):
        try:
            circle = _circle(dag_id, by_dag, folder)
        except UnsupportedSchedule:  # Reported with the schedules.
            continue
        if circle and (members := frozenset(each.target for each in circle)) not in reported:
            reported.add(members)
            steps = [f"{each.owner.dag.dag_id} waits for {each.target} ({each.task.task_id})" for each in circle]
            yield circle[0].finding(
                "cycle",
                f"These links form a cycle: {', '.join(steps)}.",
                "Remove one, or have it wait for an earlier run: "
                "offset=timedelta(days=-1) in wait_for, execution_delta in an ExternalTaskSensor.",
            )


def _circle(origin: str, by_dag: dict[str, list[Reference]], folder: Folder) -> list[Reference]:
    """Follow one run's links upstream, and return those that lead back to it or to a later run."""
    start = _a_logical_date(folder.dags[origin])
    latest: dict[str, datetime] = {}
    todo: deque[tuple[str, datetime, list[Reference]]] = deque([(origin, start, [])])
    while todo:
        dag_id, date, path = todo.popleft()
        for sensor in by_dag.get(dag_id, ()):
            target = sensor.target
            if not (reached := _last_awaited(sensor, folder.dags[target], date)):
                continue
            if target == origin:
                if reached >= start:
                    return [*path, sensor]
            elif all(each.target != target for each in path) and (target not in latest or reached > latest[target]):
                latest[target] = reached
                todo.append((target, reached, [*path, sensor]))
    return []


def _a_logical_date(parsed: Parsed) -> datetime:
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    calendar = Calendar(parsed)
    if parsed.outline.cadence and (calendar.by_interval or not calendar.in_time):
        return parsed.outline.cadence.period_at(today).logical_date
    run = next(calendar.runs_from(today), None) if calendar.in_time else None
    return run.logical_date if run and run.logical_date else today


def _last_awaited(sensor: Reference, upstream: Parsed, date: datetime) -> datetime | None:
    if not sensor.is_wait_for:
        dates = awaited.asked(sensor, date)
        return max((each for each in dates if isinstance(each, datetime) and each.tzinfo), default=None)
    try:
        return awaited.last_period(sensor, upstream, date).logical_date
    except BrokenLink:  # Reported with the schedules.
        return None
