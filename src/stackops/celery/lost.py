"""Finds tasks that Redis or a dead worker took with it.

Airflow's time-outs cannot tell those from a task that waits for a slot, or for the API server.
"""

import time
from typing import Any

from airflow.models.taskinstancekey import TaskInstanceKey
from airflow.utils.session import create_session
from sqlalchemy import text

from stackops.celery import broker

INTERVAL = 15

IN_FLIGHT = text("""
    SELECT id, dag_id, task_id, run_id, try_number, map_index, state, queue, hostname, external_executor_id,
           extract(epoch FROM now() - last_heartbeat_at) AS silent
    FROM task_instance
    WHERE state IN ('queued', 'running', 'restarting') AND queued_by_job_id = :job
      AND coalesce(executor, 'Celery') LIKE '%Celery%'
""")
SEND_AGAIN = text("""
    UPDATE task_instance
    SET state = 'scheduled', queued_dttm = NULL, queued_by_job_id = NULL, scheduled_dttm = now()
    WHERE id = :id AND state = 'queued'
""")


class LostTasks:
    def __init__(self, executor: Any, server: Any) -> None:
        self.executor, self.server = executor, server
        self.next_check = time.monotonic() + INTERVAL
        self.suspects: set[Any] = set()

    def check_when_due(self) -> None:
        """Acts only on what two checks in a row have found, since each thing passes through such states."""
        if time.monotonic() < self.next_check:
            return
        if time.monotonic() > self.next_check + INTERVAL:
            self.suspects = set()  # Redis was away, and the workers need a moment to report back.
        executor = self.executor
        with create_session(scoped=False) as session:
            rows = session.execute(IN_FLIGHT, {"job": executor.job_id}).all()
            tasks = {TaskInstanceKey(*row[1:6]): row for row in rows}
            waiting = broker.waiting_ids(self.server, {task.queue for task in rows if task.state == "queued"})
            found = {
                (key, task.external_executor_id)
                for key, task in tasks.items()
                if key not in executor.queued_tasks and self._seems_lost(task, waiting)
            }
            # Their results were lost, and they would hold their slots for ever.
            found |= {(key, None) for key in executor.running if isinstance(key, TaskInstanceKey) and key not in tasks}
            for key, _ in found & self.suspects:
                if key not in tasks:
                    executor.forget(key)
                elif tasks[key].state == "queued":
                    executor.log.warning("The message for %s was lost. Sending it again.", key)
                    executor.forget(key)
                    session.execute(SEND_AGAIN, {"id": tasks[key].id})
                else:
                    executor.fail(key, f"The worker {tasks[key].hostname} died or was cut off.")
        self.suspects, self.next_check = found - self.suspects, time.monotonic() + INTERVAL

    def _seems_lost(self, task: Any, waiting: set[str]) -> bool:
        celery_id = task.external_executor_id
        if celery_id in waiting or self.server.exists(broker.held_key(celery_id)):
            return False
        return task.state == "queued" or (task.silent or 0) > INTERVAL
