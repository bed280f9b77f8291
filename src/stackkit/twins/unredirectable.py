"""What names a thing of production's by its id, so that no test connection can lead it elsewhere."""

from collections.abc import Iterator
from typing import Any

from airflow.sdk.exceptions import AirflowFailException

from stackkit.twins.scope import Scope

PROVIDER = "airflow.providers.databricks."
JOB_OPERATORS = {"DatabricksRunNowOperator", "DatabricksCreateJobsOperator"}
WORKSPACE_OPERATORS = {
    "DatabricksReposCreateOperator",
    "DatabricksReposUpdateOperator",
    "DatabricksReposDeleteOperator",
    "DatabricksStartWarehouseOperator",
    "DatabricksStopWarehouseOperator",
}


def databricks_tasks(settings: Any, kind: str) -> Iterator[Any]:
    """Each task of this kind, such as `run_job_task`, however deep it lies in a job's settings."""
    if isinstance(settings, dict):
        if settings.get(kind):
            yield settings[kind]
        settings = list(settings.values())
    if isinstance(settings, list):
        for item in settings:
            yield from databricks_tasks(item, kind)


def refuse_stock_databricks_jobs(task: Any, scope: Scope) -> None:
    """Only the operators of stackkit.databricks keep a twin's jobs apart from production's."""
    classes = type(task).__mro__
    stock = {each.__name__ for each in classes if each.__module__.startswith(PROVIDER)}
    if not stock or any(each.__module__.startswith("stackkit.databricks.") for each in classes):
        return
    if stock & WORKSPACE_OPERATORS:
        raise AirflowFailException(
            f"{scope.dag_id} may not run {task.task_id}, which would change a Git folder or a SQL warehouse that "
            "production uses on Databricks. Move that task to a DAG without a twin."
        )
    starts_others = any(any(databricks_tasks(vars(task), kind)) for kind in ("run_job_task", "pipeline_task"))
    if stock & JOB_OPERATORS or starts_others:
        raise AirflowFailException(
            f"{scope.dag_id} may not run {task.task_id}, which would run or change production's job or pipeline "
            "on Databricks. Import the operator from stackkit.databricks, which gives a twin jobs of its own."
        )
