"""Sources of files that would overwrite each other."""

from collections.abc import Iterator

from stackkit.intake.location import Location, conflicts
from stackops.check.findings import Finding
from stackops.check.parsing import Folder


def conflicting_sources(folder: Folder) -> Iterator[Finding]:
    sensors = [
        (parsed, task_id, Location.from_json(watch))
        for parsed in folder.dags.values()
        if not parsed.outline.twin
        for task_id, watch in parsed.outline.watches.items()
    ]
    reasons, reported = conflicts(location for *_, location in sensors), set()
    for parsed, task_id, location in sensors:
        if (reason := reasons.get(location.name)) and reason not in reported:
            reported.add(reason)
            problem, _, fix = reason.rpartition(". ")
            yield Finding("source", parsed.file, parsed.dag.dag_id, task_id, f"{problem}.", fix)
