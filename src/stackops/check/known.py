"""What the check knows beyond the DAG files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stackkit import settings
from stackops.airflow_compat.dag_files import DatabaseFacts
from stackops.check.findings import Finding
from stackops.declared import file
from stackops.errors import Problem


@dataclass(frozen=True)
class Known:
    database: DatabaseFacts | None = None  # None while the stack is down.
    # By "connection", "variable" and "pool": the names that the next start will create.
    declared: Mapping[str, Collection[str]] = field(default_factory=dict)
    queues: Collection[str] = tuple(settings.get("WORKER_QUEUES", {}).split(","))  # Those of the stack's own workers.
    served: Collection[str] | None = None  # Those of all workers that have joined. None while Redis is down.

    def declares(self, kind: str, name: str) -> bool:
        return name in self.declared.get(kind, ())


def declared_in(deployment: Path) -> tuple[dict[str, set[str]], list[Finding]]:
    try:
        return file.names(deployment / file.NAME), []
    except Problem as problem:
        fix = "Correct the file. Until then, nothing in it counts as declared."
        return {}, [Finding("settings", file.NAME, None, None, str(problem), fix)]
