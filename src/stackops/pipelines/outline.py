"""How a DAG is built, as far as links between DAGs care."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from stackkit.code_versions import files_of, version_of
from stackkit.links.link import Kind, Link
from stackkit.periods import INSTANT, Cadence, UnsupportedSchedule, cadence_of, is_scheduled
from stackkit.twins.marks import is_twin


class BrokenLink(Exception):
    pass


@dataclass(frozen=True)
class DagOutline:
    dag_id: str
    cadence: Cadence | None
    schedule_problem: str = ""  # Why there is no cadence.
    scheduled: bool = False
    first_day: date | None = None  # The first scheduled day.
    catches_up: bool = False  # Every period from `first_day` on gets a run.
    business_days: bool = False  # Its schedule is one of stackkit's.
    twin: bool = False
    tasks: frozenset[str] = frozenset()
    leaves: frozenset[str] = frozenset()
    groups: Mapping[str, frozenset[str]] = field(default_factory=dict)
    links: Mapping[str, Link] = field(default_factory=dict)  # By task id, as are the next two.
    watches: Mapping[str, str] = field(default_factory=dict)  # The files that its intake sensors wait for.
    tasks_after: Mapping[str, frozenset[str]] = field(default_factory=dict)  # Of links and depends_on_past.
    depends_on_past: frozenset[str] = frozenset()
    parents: Mapping[str, frozenset[str]] = field(default_factory=dict)  # The tasks straight upstream of each.
    files: Mapping[str, str] = field(default_factory=dict)  # Its fingerprint.

    @classmethod
    def of(cls, dag: Any) -> DagOutline:
        """From a DAG as parsed or as serialised."""
        try:
            cadence, problem = cadence_of(dag.timetable), ""
        except UnsupportedSchedule as error:
            cadence, problem = None, str(error)
        work = {task.task_id: task for task in dag.tasks if not task.is_teardown}
        links = {task.task_id: link for task in dag.tasks if (link := Link.of_task(task))}
        past = frozenset(task.task_id for task in dag.tasks if task.depends_on_past)
        first_day = own_first_day = getattr(dag.timetable, "first_day", None)
        if not first_day and cadence and dag.start_date:
            first_day = dag.start_date.astimezone(cadence.zone).date()
        scheduled = is_scheduled(dag.timetable)
        return cls(
            dag.dag_id,
            cadence,
            problem,
            scheduled=scheduled,
            first_day=first_day if scheduled else None,
            catches_up=bool(scheduled and first_day and dag.catchup),
            business_days=own_first_day is not None,
            twin=is_twin(dag),
            tasks=frozenset(dag.task_ids),
            leaves=frozenset(name for name, task in work.items() if not task.downstream_task_ids & work.keys()),
            groups={
                name: frozenset(task.task_id for task in group.iter_tasks())
                for name, group in dag.task_group.get_task_group_dict().items()
                if name
            },
            links=links,
            watches={
                task.task_id: task.watch
                for task in dag.tasks
                if "watch" in vars(task) and "watch" in task.template_fields
            },
            tasks_after={name: frozenset(dag.task_dict[name].get_flat_relative_ids()) for name in {*links, *past}},
            depends_on_past=past,
            parents={task.task_id: frozenset(task.upstream_task_ids) for task in dag.tasks},
            files=files_of(dag),
        )

    @cached_property
    def code(self) -> str:
        """The version of its code. Empty if that is not known."""
        return version_of(self.files)

    def with_ancestors(self, tasks: Iterable[str]) -> set[str]:
        found, last = set(tasks), set(tasks)
        while last := {parent for task in last for parent in self.parents.get(task, ())} - found:
            found |= last
        return found

    @cached_property
    def all_links(self) -> tuple[tuple[str, Link], ...]:
        """Each with its task. A task with depends_on_past is a link to itself in the period before."""
        before = -INSTANT.total_seconds()
        past = [
            (task, Link(self.dag_id, (task,), offset_seconds=before, follow=self.business_days, kind=Kind.PAST))
            for task in sorted(self.depends_on_past)
        ]
        return (*sorted(self.links.items()), *past)

    def periods(self) -> Cadence:
        if self.cadence is None:
            raise BrokenLink(f"{self.dag_id}: {self.schedule_problem}")
        return self.cadence

    def parts(self, link: Link) -> frozenset[str]:
        """The tasks that `link` waits for; none if it waits for whole runs."""
        if link.group and link.group not in self.groups:
            raise BrokenLink(f"{self.dag_id} has no task group {link.group!r}.{nearest(link.group, self.groups)}")
        for task in link.tasks:
            if task in self.groups:
                raise BrokenLink(f"{task!r} in {self.dag_id} is a task group. Wait for it with group=.")
            if task not in self.tasks:
                raise BrokenLink(f"{self.dag_id} has no task {task!r}.{nearest(task, self.tasks)}")
        return self.groups[link.group] if link.group else frozenset(link.tasks)


def nearest(name: str, names: Iterable[str]) -> str:
    matches = get_close_matches(name, list(names), n=1, cutoff=0.4)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def no_such_dag(name: str, names: Iterable[str]) -> str:
    return f"There is no DAG {name!r}.{nearest(name, names)}"
