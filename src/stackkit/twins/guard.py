"""Vets what a twin's task asks of Airflow, and what it leaves to the processes that it starts."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from stackkit.airflow_compat import task_process
from stackkit.twins.marks import ENVIRONMENT_VARIABLE, SUFFIX
from stackkit.twins.scope import Scope
from stackkit.twins.trigger import wrap_trigger
from stackkit.twins.variables import refuse_writes_by_twins

CONNECTION_PREFIX = "AIRFLOW_CONN_"


def guard_task(scope: Scope) -> None:
    """From now until the running task ends."""
    replaced = _change_environment(_twin_environment(scope))

    def vet(request: Any) -> None:
        if isinstance(request, task_process.ENDINGS):
            _change_environment(replaced)  # With `dag.test()` the process lives on.
        _vet(request, scope)

    task_process.vet_requests(vet)


@contextmanager
def guard_process(scope: Scope) -> Iterator[None]:
    """Also outside any task, as while a DAG file is parsed. For a process that runs nothing of production's."""
    refuse_writes_by_twins()
    replaced = _change_environment(_twin_environment(scope))
    try:
        yield
    finally:
        _change_environment(replaced)


def _vet(request: Any, scope: Scope) -> None:
    if isinstance(request, task_process.ASSET_WRITES):
        raise AirflowFailException(f"{scope.dag_id} may not change an asset's state, which is production's.")
    if isinstance(request, task_process.TRIGGER_DAG) and not request.dag_id.endswith(SUFFIX):
        raise AirflowFailException(
            f"{scope.dag_id} may not trigger {request.dag_id}. Use TriggerDagRunOperator, which leads to "
            f"{request.dag_id}{SUFFIX} in a twin."
        )
    if isinstance(request, task_process.SUCCEED):
        request.task_outlets, request.outlet_events = [], []  # A task can add these while it runs.
    if isinstance(request, task_process.DEFER):
        request.classpath, request.trigger_kwargs = wrap_trigger(request.classpath, request.trigger_kwargs, scope)


def _twin_environment(scope: Scope) -> dict[str, str | None]:
    """For a task that reads $AIRFLOW_CONN_X by itself: the test connection, or nothing."""
    allowed = {CONNECTION_PREFIX + conn_id.upper() for conn_id in scope.allowed_connections}
    changes: dict[str, str | None] = {ENVIRONMENT_VARIABLE: scope.to_json()}
    for name in os.environ:
        if name.startswith(CONNECTION_PREFIX) and name not in allowed and not name.endswith(SUFFIX.upper()):
            changes[name] = os.environ.get(name + SUFFIX.upper())
    return changes


def _change_environment(changes: dict[str, str | None]) -> dict[str, str | None]:
    """Returns the changes that undo these."""
    undo = {name: os.environ.pop(name, None) for name in changes}
    os.environ.update({name: value for name, value in changes.items() if value is not None})
    return undo
