"""All the checks, in the order in which their findings are best fixed."""

from collections.abc import Iterator

from stackkit.periods import UnsupportedSchedule
from stackops.airflow_compat.dag_files import DatabaseFacts
from stackops.check.beginnings import begins_too_early
from stackops.check.connections import missing_connections
from stackops.check.cycles import cycles
from stackops.check.findings import Finding, Unchecked
from stackops.check.known import Known
from stackops.check.parsing import Folder, Parsed
from stackops.check.pools import missing_pools
from stackops.check.queues import unserved_queues
from stackops.check.references import Reference, missing, references
from stackops.check.schedules import OTHER_SCHEDULE, never_meet
from stackops.check.sources import conflicting_sources, incomplete_sources
from stackops.check.templates import broken_templates
from stackops.check.triggers import misplaced_callbacks, misplaced_triggers
from stackops.check.warehouse import against_the_warehouse


def mistakes(folder: Folder, known: Known | None = None) -> list[Finding]:
    """Without `known`, those that the files alone show."""
    return [each for each in examine(folder, known or Known()) if isinstance(each, Finding)]


def examine(folder: Folder, known: Known) -> Iterator[Finding | Unchecked]:
    named = list(references(folder))
    sensors = [each for each in named if each.waits and each.target in folder.dags]
    yield from folder.findings
    yield from folder.unchecked
    for each in named:
        yield from missing(each, folder)
    for each in sensors:
        yield from _of_schedules(each, folder.dags[each.target], known.database)
    if sensors and not known.database:
        yield Unchecked("schedule", None, "Whether a first run would wait for a day before its upstream began.")
    for of_the_files in (broken_templates, misplaced_triggers, misplaced_callbacks):
        yield from of_the_files(folder)
    yield from (*cycles(sensors, folder), *conflicting_sources(folder), *incomplete_sources(folder))
    for of_the_stack in (missing_connections, missing_pools, unserved_queues, against_the_warehouse):
        yield from of_the_stack(folder, known)


def _of_schedules(sensor: Reference, upstream: Parsed, facts: DatabaseFacts | None) -> Iterator[Finding]:
    try:
        found = list(never_meet(sensor, upstream))
        yield from found if found or not facts else begins_too_early(sensor, upstream, facts)
    except UnsupportedSchedule as error:  # A timetable that fails only on some dates.
        yield sensor.finding("schedule", str(error), OTHER_SCHEDULE)
