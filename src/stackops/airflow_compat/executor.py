"""What our executor needs of CeleryExecutor's books, and of the scheduler's tables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from airflow import settings
from airflow.executors import workloads
from airflow.models import TaskInstance
from airflow.providers.celery.executors.celery_executor import CeleryExecutor
from airflow.utils.session import create_session
from airflow.utils.state import TaskInstanceState
from sqlalchemy import func, select, update

from stackops.airflow_compat import versions

# Airflow 3.4 names a task by the id of its try, and keeps one queue for each kind of work.
KEYED_BY_ID = versions.is_at_least(3, 4)
if KEYED_BY_ID:
    from airflow.executors.workloads.types import TaskInstanceUuid as TaskKey  # type: ignore[attr-defined]
else:
    from airflow.models.taskinstancekey import TaskInstanceKey as TaskKey

ANY_WORK = "SELECT 1 FROM dag_run WHERE state = 'queued' OR state = 'running' LIMIT 1"
WORK_SUMMARY = """
    SELECT t.state, count(*) FROM dag_run r JOIN task_instance t USING (dag_id, run_id)
    WHERE r.state = 'running' AND t.state NOT IN ('queued', 'running') GROUP BY 1
    UNION ALL
    SELECT 'run ' || state, count(*) FROM dag_run WHERE state IN ('queued', 'running') GROUP BY 1
    ORDER BY 1
"""


@dataclass(frozen=True)
class SentTask:
    """A task that the scheduler has handed to Celery, and that has not ended."""

    id: UUID
    name: str
    has_started: bool
    queue: str
    hostname: str
    celery_id: str
    silent_seconds: float


class OpenCeleryExecutor(CeleryExecutor):
    """A task's `key` differs between Airflow's versions. Only hand it back to the executor."""

    was_full = False  # When the scheduler last decided.

    def start(self) -> None:
        super().start()
        _wait_before_each_round()

    def wait_for_work(self) -> None:
        """Called before the scheduler decides. Its other chores then run beside a task, and not between two."""

    def _process_workloads(self, workload_items: Sequence[Any]) -> None:
        """A task that could not be sent stays queued, where Airflow would fail it."""
        before = set(self.event_buffer)
        super()._process_workloads(workload_items)
        for key in set(self.event_buffer) - before:
            if isinstance(key, TaskKey) and self.event_buffer[key][0] == TaskInstanceState.FAILED:
                del self.event_buffer[key]

    def has_news(self) -> bool:
        """What the database does not show: something to send, or a free slot after there was none."""
        if self.was_full:
            self.sync()
        has_unsent = len(self.running) < min(self.slots_occupied, self.parallelism)
        return has_unsent or (self.was_full and self.slots_available > 0)

    def slot_holders(self) -> set[Any]:
        """The keys of the tasks that count against the executor's slots."""
        return {key for key in self.running if isinstance(key, TaskKey)}

    def free_slot(self, key: Any) -> None:
        self.running.discard(key)
        self.workloads.pop(key, None)

    def sent_tasks(self) -> dict[Any, SentTask]:
        """By key, as the database has them."""
        task = TaskInstance
        query = select(
            *(task.dag_id, task.task_id, task.run_id, task.try_number, task.map_index),
            *(task.id, task.state, task.queue, task.hostname, task.external_executor_id),
            func.extract("epoch", func.now() - task.last_heartbeat_at).label("silent"),
        ).where(
            task.state.in_(["queued", "running", "restarting"]),
            task.queued_by_job_id == self.job_id,
            func.coalesce(task.executor, "Celery").contains("Celery"),
        )
        with create_session(scoped=False) as session:
            rows = {TaskKey(row.id) if KEYED_BY_ID else TaskKey(*row[:5]): row for row in session.execute(query)}
        unsent = self._unsent()
        return {
            key: SentTask(
                id=row.id,
                name=f"{row.dag_id}.{row.task_id} of {row.run_id}",
                has_started=row.state != "queued",
                queue=row.queue,
                hostname=row.hostname,
                celery_id=row.external_executor_id,
                silent_seconds=float(row.silent or 0),
            )
            for key, row in rows.items()
            if key not in unsent
        }

    def _unsent(self) -> Any:
        if KEYED_BY_ID:
            return self.executor_queues[workloads.WorkloadType.EXECUTE_TASK]  # type: ignore[attr-defined]
        return self.queued_tasks


@cache
def _wait_before_each_round() -> None:
    from airflow.jobs.scheduler_job_runner import SchedulerJobRunner

    decide = SchedulerJobRunner._do_scheduling

    def wait_and_decide(scheduler: Any, session: Any) -> int:
        ours = [each for each in scheduler.executors if isinstance(each, OpenCeleryExecutor)]
        for executor in ours:
            executor.wait_for_work()
            if executor.event_buffer:  # A sensor's last result would otherwise be taken for that of its next look.
                scheduler._process_executor_events(executor=executor, session=session)
                session.commit()
                session.expunge_all()
        queued = decide(scheduler, session)
        for executor in ours:
            executor.was_full = executor.slots_available <= 0
        return queued

    SchedulerJobRunner._do_scheduling = wait_and_decide  # type: ignore[method-assign,assignment]


def schedule_again(task: SentTask) -> None:
    """Hand a task back to the scheduler without using up a try, unless it has started meanwhile."""
    with create_session(scoped=False) as session:
        session.execute(
            update(TaskInstance)
            .where(TaskInstance.id == task.id, TaskInstance.state == "queued")
            .values(state="scheduled", queued_dttm=None, queued_by_job_id=None, scheduled_dttm=func.now())
            .execution_options(synchronize_session=False)
        )


@contextmanager
def watching_work() -> Iterator[Callable[[], object]]:
    """A cheap function whose result changes when the scheduler may have something to do."""
    assert settings.engine
    with settings.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as database:
        summary: Sequence[Any] = []

        def summarise() -> object:
            nonlocal summary
            if summary or database.exec_driver_sql(ANY_WORK).first():  # That costs less to plan.
                summary = database.exec_driver_sql(WORK_SUMMARY).all()
            return summary

        yield summarise
