"""Segments customers on Databricks by recency, frequency and spend, as of each day."""

from pathlib import Path
from typing import Any

from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

import stackkit
from samples.customer_segments import transfer
from stackkit.databricks import (
    DatabricksNotebookOperator,
    DatabricksTaskOperator,
    DatabricksWorkflowTaskGroup,
    DeployNotebooksOperator,
    Volume,
    job_cluster,
)

HERE = Path(__file__).parent

with DAG(
    "customer_segments",
    **stackkit.daily(
        sample_days=1,
        tags=["sample", "databricks"],
        description="A daily snapshot of customer segments, computed on Databricks",
        doc_md=(HERE / "README.md").read_text(encoding="utf-8"),
        is_paused_upon_creation=False,
    ),
) as dag:

    @task
    def export_sales() -> str:
        with PostgresHook("warehouse").get_conn() as connection:
            return transfer.export_sales(connection, stackkit.business_day(), Volume())

    @task
    def load_segments(folder: Any, counts: Any) -> None:
        with PostgresHook("warehouse").get_conn() as connection:
            transfer.load_segments(connection, stackkit.business_day(), Volume(), folder, counts)

    deploy = DeployNotebooksOperator(task_id="deploy_notebooks", folder=HERE / "notebooks")
    folder = export_sales()
    run = {"day": "{{ business_day() }}", "folder": folder}

    with DatabricksWorkflowTaskGroup(
        "measure", job_clusters=[job_cluster("small", workers=2)], notebook_params=run
    ) as measure:
        invoices = DatabricksNotebookOperator(task_id="invoices", notebook_path="invoices", job_cluster_key="small")
        habits = DatabricksNotebookOperator(task_id="habits", notebook_path="habits", job_cluster_key="small")
        invoices >> habits

    report = BashOperator(
        task_id="report",
        bash_command='echo "Measured $CUSTOMERS customers from $INVOICES invoices."',
        env={"INVOICES": invoices.output, "CUSTOMERS": habits.output},  # type: ignore[dict-item]
    )

    with DatabricksWorkflowTaskGroup(
        "segment", job_clusters=[job_cluster("large", workers=8)], notebook_params=run
    ) as segment:
        scores = DatabricksNotebookOperator(task_id="scores", notebook_path="scores", job_cluster_key="large")
        labels = DatabricksTaskOperator(
            task_id="labels",
            task_config={"notebook_task": {"notebook_path": "labels"}},
            job_cluster_key="large",
        )
        scores >> labels

    history = stackkit.wait_for("customers", window="all", allow_gaps=True, task_id="wait_for_history")
    stackkit.wait_for("customers") >> history >> [deploy, folder]
    deploy >> measure >> report >> segment >> load_segments(folder, labels.output)
