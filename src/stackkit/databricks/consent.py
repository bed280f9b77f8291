"""Stops a sample, or its twin, from spending money that nobody agreed to."""

from pathlib import Path

from airflow.configuration import conf
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from stackkit import settings
from stackkit.databricks.hook import WorkspaceHook

PAID_CLUSTERS = "DATABRICKS_ALLOW_PAID_CLUSTERS"


def is_sample(dag: DAG) -> bool:
    """Anyone may use the tag, so the DAG must also be written in dags/samples/."""
    file = Path(getattr(dag, "production_file", dag.fileloc)).resolve()
    return "sample" in dag.tags and file.is_relative_to(Path(conf.get("core", "dags_folder"), "samples").resolve())


def require_consent(dag: DAG, hook: WorkspaceHook) -> None:
    if is_sample(dag) and not hook.is_standin and not settings.get(PAID_CLUSTERS):
        raise AirflowFailException(
            f"{dag.dag_id} is a sample and connection {hook.databricks_conn_id} points at a real "
            f"workspace ({hook.host}), where clusters cost money. Nothing was started. To allow it, set "
            f"{PAID_CLUSTERS}=true in .env, run `scripts/stack up`, and clear this run."
        )
