"""`create_test_dag`: a production DAG's tasks, cut off from production, with checks after them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from airflow.sdk import DAG

from stackkit import settings
from stackkit.airflow_compat import dag_copy, dag_registry
from stackkit.twins.checks import Checks, add_checks, add_preparation
from stackkit.twins.isolation import isolate
from stackkit.twins.marks import SUFFIX, TWIN_TAG, is_twin
from stackkit.twins.scope import Scope
from stackkit.twins.timetable import unscheduled
from stackkit.twins.variables import refuse_writes_by_twins

# Somebody is waiting for the verdict. The retries themselves stay, since a DAG may count on them.
LONGEST_RETRY_DELAY = timedelta(seconds=2)

TASK_OVERRIDES: dict[str, Any] = {
    # Nobody is alerted, and no DAG is started through an asset.
    "on_execute_callback": [],
    "on_success_callback": [],
    "on_failure_callback": [],
    "on_retry_callback": [],
    "on_skipped_callback": [],
    "email": None,
    "outlets": [],
    # Any day can be tested by itself. Outside its dates a task is left out, and an empty run is green.
    "start_date": None,
    "end_date": None,
    "depends_on_past": False,
    "wait_for_downstream": False,
}


def create_test_dag(
    production_dag: DAG, checks: Checks = (), *, prepare: Checks = (), allow_connections: Iterable[str] = ()
) -> DAG | None:
    """Return the DAG's twin, `<dag_id>_test`, or None when LOAD_TWINS is false.

    `checks` are functions and operators, in a list or in a dict by name. Those in `prepare` run first,
    to remove what an earlier run left or to supply input. The twin uses the connection `X_test` wherever
    production uses `X`, except for those in `allow_connections`, with which it reaches production.
    """
    production = dag_registry.unwrap(production_dag)
    if not isinstance(production, DAG):
        raise TypeError(f"create_test_dag needs a DAG, not {production!r}. Call a @dag function to get one.")
    if is_twin(production):
        raise ValueError(f"{production.dag_id} is a twin already. Pass the production DAG.")
    production_file = dag_registry.keep_registered_once(production, is_twin)
    if not settings.get("LOAD_TWINS"):
        return None

    allowed = [allow_connections] if isinstance(allow_connections, str) else allow_connections
    twin = _copy(production, production_file, allowed)
    with twin:
        add_preparation(twin, prepare)
        add_checks(twin, checks)
    return _cut_off(twin)


def twin_without_checks(production: DAG, allow_connections: Iterable[str] = ()) -> DAG:
    """Production's tasks and no others, for `stack run`."""
    return _cut_off(_copy(production, production.fileloc, allow_connections))


def _copy(production: DAG, production_file: str, allow_connections: Iterable[str]) -> DAG:
    twin = dag_copy.copy_graph(production)
    _rename(twin, production, Scope(production.dag_id + SUFFIX, frozenset(allow_connections)))
    _take_off_schedule(twin)
    _silence(twin)
    _keep_template_files(twin, production_file)
    twin.production_file = production_file  # type: ignore[attr-defined]
    return twin


def _cut_off(twin: DAG) -> DAG:
    refuse_writes_by_twins()
    for task in twin.tasks:
        _override(task)
        isolate(task, Scope.of(twin))
    return twin


def _rename(twin: DAG, production: DAG, scope: Scope) -> None:
    twin.dag_id = twin.dag_display_name = scope.dag_id
    twin.description = f"Test twin of {production.dag_id}"
    twin.doc_md = (
        f"The tasks of `{production.dag_id}` on test connections, with checks after them. "
        f"Run it with `scripts/stack verify {production.dag_id}`."
    )
    twin.tags = {*production.tags, TWIN_TAG}
    twin.auto_register = True
    scope.attach(twin)


def _take_off_schedule(twin: DAG) -> None:
    twin.timetable = unscheduled(twin.timetable)
    twin.catchup = False
    twin.start_date = twin.end_date = None
    twin.allowed_run_types = None
    twin.is_paused_upon_creation = False  # A run that another twin triggers has to start.
    twin.max_consecutive_failed_dag_runs = 0
    twin.fail_fast = False  # It forbids the trigger rules of the gate and the verdict.


def _silence(twin: DAG) -> None:
    twin.on_success_callback = twin.on_failure_callback = twin.deadline = None
    twin.has_on_success_callback = twin.has_on_failure_callback = False
    # A mapped task reads the defaults again when it runs.
    for owner in (twin, *twin.task_group_dict.values()):
        for name in TASK_OVERRIDES:
            owner.default_args.pop(name, None)


def _keep_template_files(twin: DAG, production_file: str) -> None:
    """Airflow looks for .sql and .sh files beside the DAG's file, which becomes the twin's once parsed."""
    twin.fileloc = production_file
    twin.template_searchpath = [twin.folder, *(twin.template_searchpath or ())]
    twin.resolve_template_files()  # Now, before a file of the same name beside the twin could win.


def _override(task: Any) -> None:
    for name, value in TASK_OVERRIDES.items():
        dag_copy.set_argument(task, name, list(value) if isinstance(value, list) else value)
    dag_copy.set_argument(task, "retry_delay", min(task.retry_delay, LONGEST_RETRY_DELAY))
    dag_copy.set_argument(task, "retry_exponential_backoff", 0)
