"""All the checks, in the order in which their findings are best fixed."""

from stackops.check.cycles import cycles
from stackops.check.findings import Finding
from stackops.check.parsing import Folder
from stackops.check.references import missing, references
from stackops.check.schedules import never_meet


def mistakes(folder: Folder) -> list[Finding]:
    named = list(references(folder))
    sensors = [each for each in named if each.waits and each.target in folder.dags]
    return [
        *folder.findings,
        *(finding for each in named for finding in missing(each, folder)),
        *(finding for each in sensors for finding in never_meet(each, folder.dags[each.target])),
        *cycles(sensors, folder),
    ]
