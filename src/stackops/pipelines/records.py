"""What is known of a period: what really executed, when, and what it read. Times are seconds since 1970."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from stackkit.links.link import Kind, Link
from stackops.pipelines.facts import Facts, figures

DELETED = "Its last run was deleted, and how that ended is not known."
Spans = tuple[tuple[float, float], ...]


class Task(NamedTuple):
    states: tuple[str, ...]  # Several if it is mapped.
    began: float | None = None  # None unless it executed.
    ended: float | None = None  # Or when it was given its state without executing.
    marked: bool = False  # Someone marked it, or its run, successful.
    code: tuple[str, ...] = ()  # The versions that it executed: one, unless it met an edit.
    facts: Facts = {}  # noqa: RUF012
    idle: bool = False  # A sensor or an empty task, which makes nothing.


class Read(NamedTuple):
    """A link's last look at its upstream."""

    upstream: str
    verdict: str
    at: float


class Doubt(NamedTuple):
    """Why nothing that ran before `since` can be relied on."""

    reason: str
    since: float


class Why(NamedTuple):
    """Why the keeper ran a period again."""

    reason: str
    who: str
    mentions: tuple[str, ...] = ()  # The DAGs that the reason names.


class Output(NamedTuple):
    """What a task left in earlier runs, and when that lay untouched."""

    left: str
    spans: Spans


class Repeat(NamedTuple):
    """Of a re-run that no person has caused."""

    forced_at: float  # When a person last did cause one.
    outputs: Mapping[str, Output]  # By task id.


@dataclass(frozen=True)
class Run:
    run_id: str
    state: str  # Airflow's, but "skipped" if all its leaves were.
    queued: float = 0
    ended: float | None = None
    tasks: Mapping[str, Task] = field(default_factory=dict)
    reads: Mapping[str, Read] = field(default_factory=dict)  # By task id.
    marked: bool = False
    obstacle: str = ""  # Why one of its tasks can never start.
    restarted: float = 0  # When the keeper last cleared all of it.
    length: float | None = None  # Of the period that it ran for, to notice a change of schedule.
    due: float | None = None  # When that period ended, by the schedule of the time.
    attempt: str = ""  # Changes whenever anyone clears it.
    cleared: bool = False
    rival: float = 0  # When another run for the same period last ended.
    why: Why | None = None
    repeat: Repeat | None = None

    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")

    @property
    def queued_at(self) -> datetime:
        return datetime.fromtimestamp(self.queued, UTC)

    @property
    def ended_at(self) -> datetime | None:
        return None if self.ended is None else datetime.fromtimestamp(self.ended, UTC)

    @property
    def began(self) -> float:
        """When the oldest of its work was done."""
        times = [task.began for task in self.tasks.values() if task.began]
        return max(min(times, default=self.ended or self.queued), self.restarted)

    @property
    def too_early(self) -> bool:
        return self.finished and self.began < (self.due or 0)

    @property
    def has_marks(self) -> bool:
        return self.marked or any(task.marked for task in self.tasks.values())

    @property
    def code(self) -> tuple[str, ...]:
        return tuple(sorted({version for task in self.tasks.values() for version in task.code}))

    @property
    def has_figures(self) -> bool:
        return any(figures(task.facts) for task in self.tasks.values())

    @property
    def cancelled(self) -> bool:
        """Failed before any task began, as the queued runs of Airflow's cancelled backfills do."""
        return self.state == "failed" and self.states(self.tasks) == {"none"}

    def states(self, tasks: Iterable[str]) -> set[str]:
        return {state for task in tasks if task in self.tasks for state in self.tasks[task].states}

    def with_late_failure(self, leaves: Iterable[str]) -> Run:
        """Airflow goes by the leaves, also if a task before them was cleared alone and has failed since."""
        ends = [self.tasks[name].ended or 0 for name in leaves if name in self.tasks]
        if self.state != "success" or self.has_marks or not ends or max(ends) >= self.queued:
            return self
        failed = any("failed" in task.states and (task.began or 0) >= self.queued for task in self.tasks.values())
        return replace(self, state="failed") if failed else self

    def read_of(self, task_id: str, link: Link) -> Read | None:
        """Also if the link has since been renamed, or moved into a group."""
        if link.kind != Kind.WAIT_FOR:
            return None
        if (read := self.reads.get(task_id)) and read.upstream == link.upstream:
            return read
        others = [each for each in self.reads.values() if each.upstream == link.upstream]
        return min(others, key=lambda each: each.at) if others and task_id not in self.tasks else None

    def read_at(self, task_id: str, link: Link, tasks_after: Iterable[str]) -> float:
        """What the link's upstream did after this moment, the run may not have seen."""
        readers = [*tasks_after, task_id] if link.kind == Kind.PAST else tasks_after
        times = [began for name in readers if name in self.tasks and (began := self.tasks[name].began)]
        if read := self.read_of(task_id, link):
            times.append(read.at)
        elif task_id in self.tasks and (ended := self.tasks[task_id].ended):
            times.append(ended)
        return max(min(times) if times else self.began, self.restarted)


@dataclass(frozen=True)
class Record:
    finished: Run | None = None  # The last run to have ended. It stays when Airflow forgets it.
    active: Run | None = None
    requested: bool = False  # The keeper was asked to run it, and has not yet.
    doubt: Doubt | None = None

    @property
    def run(self) -> Run | None:
        """The deciding run."""
        return self.active or self.finished


def updated(record: Record, runs: Iterable[Run], now: float) -> Record:
    """After a look at Airflow. `runs` has this period's runs that are under way, were, or have changed."""
    seen = sorted((_continued(record, run) for run in runs), key=lambda run: (run.ended or 0, run.queued))
    finished, doubt = record.finished, record.doubt
    for run in seen:
        newer = not finished or run.run_id == finished.run_id or (run.ended or 0) >= (finished.ended or 0)
        # The keeper's own re-run counts even so, or it would be started again and again.
        changed_nothing = finished and run.cancelled and run.restarted < (finished.ended or 0)
        if run.finished and newer and not changed_nothing:
            finished = run
    if record.active and record.finished and record.active.run_id not in {run.run_id for run in seen}:
        doubt = Doubt(DELETED, now)
    if doubt and finished and finished.began > doubt.since:
        doubt = None
    active = next((run for run in seen if not run.finished), None)
    ended = [run for run in (*seen, record.finished) if run and run.finished]
    return Record(finished and _among(ended, finished), active and _among(ended, active), record.requested, doubt)


def _among(ended: Iterable[Run], run: Run) -> Run:
    """Once another run has written to the same period, the digests of this one's past prove nothing."""
    rival = max((other.ended or 0 for other in ended if other.run_id != run.run_id), default=0)
    return replace(run, rival=rival, repeat=None) if rival > run.rival else run


def _continued(record: Record, run: Run) -> Run:
    """With what only we remember of the same run."""
    for known in (record.finished, record.active):
        if known and known.run_id == run.run_id:
            run = replace(run, reads={**known.reads, **run.reads}, restarted=max(known.restarted, run.restarted))
            tasks = {name: _remembered(known.tasks.get(name), task) for name, task in run.tasks.items()}
            run = replace(run, tasks=tasks, rival=max(known.rival, run.rival))
            if known.attempt == run.attempt:
                run = replace(run, why=known.why, repeat=known.repeat)
            if run.finished and known.ended and abs(known.ended - (run.ended or 0)) < 0.001:
                # `airflow db clean` can remove the tasks of a run that it keeps.
                ours = known.state == "skipped" or (known.state == "failed" and not run.has_marks)
                state = known.state if ours and run.state == "success" else run.state
                run = replace(run, state=state, tasks={**known.tasks, **run.tasks})
                run = replace(run, length=known.length or run.length, due=known.due or run.due)
    # A task that has succeeded, but not executed since the keeper cleared it, was marked.
    marked = {
        name: task._replace(marked=True)
        for name, task in run.tasks.items()
        if task.states == ("success",) and task.began and task.began < run.restarted
    }
    return replace(run, tasks={**run.tasks, **marked}) if marked else run


def _remembered(known: Task | None, task: Task) -> Task:
    """`airflow db clean` can remove the XComs of a task that it keeps."""
    if known and known.ended and (known.states, known.ended) == (task.states, task.ended):
        return task._replace(code=tuple(sorted({*known.code, *task.code})), facts=task.facts or known.facts)
    return task
