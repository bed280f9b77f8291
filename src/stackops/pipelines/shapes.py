"""How a DAG is built, as far as links between DAGs care."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from difflib import get_close_matches
from typing import Any

from stackkit.links.link import Link
from stackkit.periods import Cadence, UnsupportedSchedule, cadence_of
from stackkit.twins.marks import is_twin


class BrokenLink(Exception):
    pass


@dataclass(frozen=True)
class Shape:
    dag_id: str
    cadence: Cadence | None
    schedule_problem: str  # Why there is no cadence.
    scheduled: bool
    first_day: date | None  # From when every period gets a run, if that is promised.
    twin: bool
    tasks: frozenset[str]
    leaves: frozenset[str]
    groups: Mapping[str, frozenset[str]]
    links: Mapping[str, Link]  # By task id, as are the watches.
    watches: Mapping[str, str]  # The files that its intake sensors wait for.

    @classmethod
    def of(cls, dag: Any) -> Shape:
        """From a DAG as parsed or as serialised."""
        try:
            cadence, problem = cadence_of(dag.timetable), ""
        except UnsupportedSchedule as error:
            cadence, problem = None, str(error)
        work = {task.task_id: task for task in dag.tasks if not task.is_teardown}
        return cls(
            dag.dag_id,
            cadence,
            problem,
            scheduled=dag.timetable.can_be_scheduled,
            first_day=getattr(dag.timetable, "first_day", None) if dag.catchup else None,
            twin=is_twin(dag),
            tasks=frozenset(dag.task_ids),
            leaves=frozenset(name for name, task in work.items() if not task.downstream_task_ids & set(work)),
            groups={
                name: frozenset(task.task_id for task in group.iter_tasks())
                for name, group in dag.task_group.get_task_group_dict().items()
                if name
            },
            links={task.task_id: link for task in dag.tasks if (link := Link.of_task(task))},
            watches={
                task.task_id: task.watch
                for task in dag.tasks
                if "watch" in vars(task) and "watch" in task.template_fields
            },
        )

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
