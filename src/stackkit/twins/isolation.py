"""What happens before each task of a twin, so that it cannot reach production."""

from __future__ import annotations

import os
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskMarker, ExternalTaskSensor
from airflow.sdk.exceptions import AirflowFailException

from stackkit.airflow_compat import dag_copy, task_process
from stackkit.twins.guard import guard_task
from stackkit.twins.marks import ENVIRONMENT_VARIABLE, SUFFIX
from stackkit.twins.scope import Scope
from stackkit.twins.secrets import TwinSecretsBackend, read_while_parsing
from stackkit.twins.unredirectable import refuse_stock_databricks_jobs

BACKEND_SETTING = "AIRFLOW__WORKERS__SECRETS_BACKEND"
BACKEND = f"{TwinSecretsBackend.__module__}.{TwinSecretsBackend.__name__}"

# The argument by which an operator names another DAG.
OTHER_DAG = {
    ExternalTaskSensor: "external_dag_id",
    ExternalTaskMarker: "external_dag_id",
    TriggerDagRunOperator: "trigger_dag_id",
}


def isolate(task: Any, scope: Scope) -> None:
    late_argument = _lead_to_twin(task)
    own_hook = dag_copy.get_argument(task, "pre_execute")

    def before_twin_task(context: Any) -> Any:
        refuse_unless_redirected(scope)
        guard_task(scope)
        running = context["task"]
        refuse_stock_databricks_jobs(running, scope)
        if late_argument:
            setattr(running, late_argument, getattr(running, late_argument) + SUFFIX)
        if getattr(running, "inherit_env", True) is False:  # A virtualenv that is told nothing.
            told = {BACKEND_SETTING: BACKEND, ENVIRONMENT_VARIABLE: scope.to_json()}
            running.env_vars = (running.env_vars or {}) | told
        return own_hook(context) if own_hook else None

    dag_copy.set_argument(task, "pre_execute", before_twin_task)
    if task.start_from_trigger:  # It would go to the triggerer without passing a worker and this hook.
        dag_copy.set_argument(task, "start_from_trigger", False)


def _lead_to_twin(task: Any) -> str | None:
    """Point a link or trigger at the other DAG's twin. Returns the argument, if only the run knows it."""
    for operator_class, argument in OTHER_DAG.items():
        if issubclass(task.operator_class, operator_class):
            if not isinstance(dag_id := dag_copy.get_argument(task, argument), str):
                return argument
            dag_copy.set_argument(task, argument, dag_id + SUFFIX)
    return None


def refuse_unless_redirected(scope: Scope) -> None:
    if not isinstance(task_process.first_secrets_backend(), TwinSecretsBackend):
        raise AirflowFailException(
            f"{scope.dag_id} would get production's connections, because {BACKEND_SETTING} is "
            f"{os.environ.get(BACKEND_SETTING)!r}. Set it to {BACKEND}, and name a backend of your own "
            "in AIRFLOW__SECRETS__BACKEND."
        )
    if early := sorted(name for name in read_while_parsing if scope.connection_for(name) != name):
        raise AirflowFailException(
            f"{scope.dag_id} may not run: its DAG reads the connection {early[0]!r} while the file is "
            "parsed, and so holds production's. Look it up inside a task or a template. "
            f"With allow_connections={early} in create_test_dag, the twin would use production's."
        )
