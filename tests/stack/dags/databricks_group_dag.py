"""A workflow group whose notebooks tests can make fail or wait. The tests deploy the notebook."""

from datetime import timedelta

from airflow.sdk import DAG

from stackkit.databricks import DatabricksNotebookOperator, DatabricksWorkflowTaskGroup, job_cluster

with (
    DAG("databricks_group", schedule=None, default_args={"retries": 2, "retry_delay": timedelta(seconds=1)}),
    DatabricksWorkflowTaskGroup(
        "flow",
        job_clusters=[job_cluster("small", workers=1)],
        notebook_params={name: f"{{{{ dag_run.conf.get('{name}', '') }}}}" for name in ("marks", "failures", "hold")},
    ),
):
    first, second = (
        DatabricksNotebookOperator(
            task_id=name,
            notebook_path="/Shared/tests/step",
            job_cluster_key="small",
            polling_period_seconds=2,
        )
        for name in ("first", "second")
    )
    first >> second
