"""All the checks, in the order in which their findings are best fixed."""

from collections.abc import Iterator

from stackkit.periods import UnsupportedSchedule
from stackops.airflow_compat.dag_files import DatabaseFacts
from stackops.check.beginnings import begins_too_early
from stackops.check.cycles import cycles
from stackops.check.findings import Finding
from stackops.check.parsing import Folder, Parsed
from stackops.check.pools import missing_pools
from stackops.check.references import Reference, missing, references
from stackops.check.schedules import OTHER_SCHEDULE, never_meet
from stackops.check.sources import conflicting_sources


def mistakes(folder: Folder, facts: DatabaseFacts | None = None) -> list[Finding]:
    """Without `facts`, those that the files alone show."""
    named = list(references(folder))
    sensors = [each for each in named if each.waits and each.target in folder.dags]
    return [
        *folder.findings,
        *(finding for each in named for finding in missing(each, folder)),
        *(finding for each in sensors for finding in _of_schedules(each, folder.dags[each.target], facts)),
        *cycles(sensors, folder),
        *conflicting_sources(folder),
        *(missing_pools(folder, facts.pools) if facts else ()),
    ]


def _of_schedules(sensor: Reference, upstream: Parsed, facts: DatabaseFacts | None) -> Iterator[Finding]:
    try:
        found = list(never_meet(sensor, upstream))
        yield from found if found or not facts else begins_too_early(sensor, upstream, facts)
    except UnsupportedSchedule as error:  # A timetable that fails only on some dates.
        yield sensor.finding("schedule", str(error), OTHER_SCHEDULE)
