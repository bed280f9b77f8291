"""What a link waits for, and the answer that it gets."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import Any


@dataclass(frozen=True)
class Link:
    upstream: str
    tasks: tuple[str, ...] = ()
    group: str | None = None
    offset_seconds: float = 0
    follow: bool = True

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"tasks": list(self.tasks)}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Link:
        return replace(cls(**fields), tasks=tuple(fields["tasks"]))

    @classmethod
    def of_task(cls, task: Any) -> Link | None:
        """The link of any ExternalTaskSensor, serialised or not. Only those of `wait_for` are followed."""
        fields = getattr(task, "partial_kwargs", None) or vars(task)
        if not isinstance(fields.get("external_dag_id"), str) or task.task_type == "ExternalTaskMarker":
            return None
        tasks: Any = fields.get("external_task_ids") or [fields.get("external_task_id")]
        # A template or an XCom is known only at run time.
        tasks = [name for name in tasks if isinstance(name, str)] if isinstance(tasks, list | tuple | set) else []
        options = fields.get("link_options") or {"follow": False}
        return cls(fields["external_dag_id"], tuple(tasks), fields.get("external_task_group_id"), **options)


class Verdict(StrEnum):
    WAITING = "waiting"
    PASSED = "passed"
    SKIPPED = "skipped"
    FAILED = "failed"
    BROKEN = "broken"  # The link names something that does not exist.
