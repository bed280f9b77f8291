"""What a link waits for, and the answer that it gets."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any

from stackkit.airflow_compat.sensors import offset_seconds_of


class Kind(StrEnum):
    WAIT_FOR = "wait_for"
    SENSOR = "sensor"  # A plain ExternalTaskSensor.
    OPAQUE = "opaque"  # One whose dates are known only when it runs.
    PAST = "past"  # A task with depends_on_past.


@dataclass(frozen=True)
class Link:
    upstream: str
    tasks: tuple[str, ...] = ()
    group: str | None = None
    offset_seconds: float = 0
    follow: bool = True
    window: float | str | None = None  # As `windows.encode` gives it.
    allow_gaps: bool = False
    follow_seconds: float | None = None  # How long after its end a period is still run again.
    kind: Kind = Kind.WAIT_FOR

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"tasks": list(self.tasks), "kind": self.kind.value}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Link:
        link = cls(**fields)
        return replace(link, tasks=tuple(link.tasks), kind=Kind(link.kind))

    @classmethod
    def of_task(cls, task: Any) -> Link | None:
        """The link of any ExternalTaskSensor, serialised or not. Only those of `wait_for` are followed."""
        fields = getattr(task, "partial_kwargs", None) or vars(task)
        if not isinstance(fields.get("external_dag_id"), str) or task.task_type == "ExternalTaskMarker":
            return None
        tasks: Any = fields.get("external_task_ids") or [fields.get("external_task_id")]
        # A template or an XCom is known only at run time.
        tasks = [name for name in tasks if isinstance(name, str)] if isinstance(tasks, list | tuple | set) else []
        if not (options := fields.get("link_options")):
            offset = offset_seconds_of(task)
            kind = Kind.OPAQUE if offset is None else Kind.SENSOR
            options = {"follow": False, "offset_seconds": offset or 0, "kind": kind}
        return cls(fields["external_dag_id"], tuple(tasks), fields.get("external_task_group_id"), **options)


class Verdict(StrEnum):
    WAITING = "waiting"
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    BROKEN = "broken"  # The link names something that does not exist.
