"""Three ways to run a notebook on Databricks outside a workflow group. Each waits deferred."""

from pathlib import Path

from airflow.sdk import DAG

import stackkit
from stackkit.databricks import (
    SHARED_CLUSTER,
    DatabricksCreateJobsOperator,
    DatabricksRunNowOperator,
    DatabricksSubmitRunOperator,
    DeployNotebooksOperator,
    cluster,
)

HERE = Path(__file__).parent
DAY = {"day": "{{ business_day() }}"}

with DAG(
    "databricks_jobs",
    **stackkit.daily(
        tags=["sample", "databricks"],
        description="One-time runs and a saved job on Databricks",
        doc_md=(HERE / "README.md").read_text(encoding="utf-8"),
        catchup=False,  # Nothing reads its results, so missed days are not worth clusters.
    ),
) as dag:
    deploy = DeployNotebooksOperator(task_id="deploy_notebooks", folder=HERE / "notebooks")

    on_new_cluster = DatabricksSubmitRunOperator(
        task_id="on_new_cluster",
        run_name="{{ dag.dag_id }}.on_new_cluster",
        new_cluster=cluster(workers=1),
        notebook_task={"notebook_path": "count_primes", "base_parameters": {"below": "10000"}},
    )

    on_existing_cluster = DatabricksSubmitRunOperator(
        task_id="on_existing_cluster",
        run_name="{{ dag.dag_id }}.on_existing_cluster",
        existing_cluster_id=SHARED_CLUSTER,
        notebook_task={"notebook_path": "count_weekdays", "base_parameters": DAY},
    )

    # The job is the same in every run; the day goes to the run.
    create_job = DatabricksCreateJobsOperator(
        task_id="create_job",
        name="{{ dag.dag_id }}.weekdays",
        tasks=[
            {
                "task_key": "count_weekdays",
                "new_cluster": cluster(workers=1),
                "notebook_task": {"notebook_path": "count_weekdays"},
            }
        ],
    )
    run_job = DatabricksRunNowOperator(task_id="run_job", job_id=create_job.output, notebook_params=DAY)

    deploy >> [on_new_cluster, on_existing_cluster, create_job]
