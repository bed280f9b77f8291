"""Cancels the Databricks runs that no task waits for any more, since their clusters cost money."""

import logging
from typing import Any

from airflow.sdk.exceptions import AirflowNotFoundException

from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.unwatched import ENDED, KEY, OpenRun
from stackops.airflow_compat import task_notes

log = logging.getLogger(__name__)


def cancel_unwatched_runs(view: Any) -> None:
    session, unreachable = view.session, set()
    for note in task_notes.notes_under(session, KEY):
        run = OpenRun(**note.value)
        states = task_notes.task_states(session, note, [note.task_id, *run.members], run.map_index)
        if not states <= ENDED or run.conn_id in unreachable:
            continue
        try:
            # If only `launch` was cleared, its run is meant to go to its end beside the green tasks.
            if not (run.members and states == {"success"}) and (cancelled := run.cancel(_hook(run))):
                log.info("Cancelled Databricks run %s: %s.%s has ended.", cancelled, note.dag_id, note.task_id)
        except AirflowNotFoundException:
            log.warning("Databricks run %s cannot be cancelled: %s is gone.", run.run_id, run.conn_id)
        except Exception:
            log.exception("Databricks run %s could not be cancelled. That will be tried again.", run.run_id)
            unreachable.add(run.conn_id)
            continue
        task_notes.remove(session, note)
        session.commit()


def _hook(run: OpenRun) -> WorkspaceHook:
    hook = WorkspaceHook(run.conn_id, patience=0)
    hook.timeout_seconds = 10
    return hook
