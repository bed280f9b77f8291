"""The tasks that name another DAG, and whether what they name exists."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor

from stackkit.links.link import Link
from stackkit.links.sensor import LinkSensor
from stackops.check.findings import Finding, Unchecked
from stackops.check.parsing import Folder, Parsed
from stackops.pipelines.outline import BrokenLink, no_such_dag


@dataclass(frozen=True)
class Reference:
    owner: Parsed
    task: Any
    target: str

    @property
    def waits(self) -> bool:
        """True for a sensor, false for a task that triggers the target."""
        return issubclass(self.task.operator_class, ExternalTaskSensor)

    @property
    def is_wait_for(self) -> bool:
        return issubclass(self.task.operator_class, LinkSensor)

    @property
    def is_optional(self) -> bool:
        """Whether its author may have meant it for some runs only."""
        before = self.task.get_flat_relatives(upstream=True)
        # Sensors can skip too, but that says nothing of which days the DAG is for.
        branches = any(task.inherits_from_skipmixin and not hasattr(task, "poke_interval") for task in before)
        return bool(self.argument("soft_fail")) or branches

    def argument(self, name: str) -> Any:
        return _arguments(self.task).get(name)

    def finding(self, kind: str, problem: str, fix: str) -> Finding:
        return self.owner.finding(kind, self.task, problem, fix)


def references(folder: Folder) -> Iterator[Reference]:
    for owner in folder.without_twins():
        for task in owner.dag.tasks:
            operator = task.operator_class
            if isinstance(operator, type) and issubclass(operator, ExternalTaskSensor | TriggerDagRunOperator):
                arguments = _arguments(task)
                if is_literal(target := arguments.get("external_dag_id") or arguments.get("trigger_dag_id")):
                    yield Reference(owner, task, str(target))


def missing(reference: Reference, folder: Folder) -> Iterator[Finding | Unchecked]:
    if reference.target not in folder.dags and folder.unchecked:
        what = f"Whether the DAG {reference.target!r} exists."
        yield Unchecked("link", reference.owner.file, what, "It may be in a file that could not be checked.")
        return
    if reference.target not in folder.dags:
        fix = "Correct the DAG's id."
        if folder.findings:
            fix = "Correct the DAG's id, unless it is in a file that does not load."
        others = (name for name, each in folder.dags.items() if not each.outline.twin)
        yield reference.finding("link", no_such_dag(reference.target, others), fix)
        return
    for link in _parts(reference):
        try:
            folder.dags[reference.target].outline.parts(link)
        except BrokenLink as error:
            problem = str(error)
            if not reference.is_wait_for:
                problem = problem.replace("group=", "external_task_group_id=")
            fix = "Correct the name. A task in a group is called group.task."
            yield reference.finding("link", problem, fix)


def _parts(reference: Reference) -> Iterator[Link]:
    """A link for each part that is named, so that every wrong name is reported."""
    tasks = reference.argument("external_task_ids") or [reference.argument("external_task_id")]
    if isinstance(tasks, list | tuple | set):
        yield from (Link(reference.target, (task,)) for task in sorted(filter(is_literal, tasks)))
    if is_literal(group := reference.argument("external_task_group_id")):
        yield Link(reference.target, group=group)


def _arguments(task: Any) -> Mapping[str, Any]:
    return getattr(task, "partial_kwargs", None) or vars(task)


def is_literal(name: Any) -> bool:
    """False for a template or a task's result, which only a run can tell."""
    return isinstance(name, str) and "{" not in name
