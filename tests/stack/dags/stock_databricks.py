"""The provider's six operators and nothing of ours, deferred and not. The test deploys the notebook."""

from airflow.providers.databricks.operators.databricks import (
    DatabricksCreateJobsOperator,
    DatabricksNotebookOperator,
    DatabricksRunNowOperator,
    DatabricksSubmitRunOperator,
    DatabricksTaskOperator,
)
from airflow.providers.databricks.operators.databricks_workflow import DatabricksWorkflowTaskGroup
from airflow.sdk import DAG

NOTEBOOK = "/Shared/stock_databricks"
RUN = "{{ dag.dag_id }} {{ run_id }}"
CLUSTER = {"spark_version": "17.3.x-scala2.13", "node_type_id": "i3.xlarge", "num_workers": 1}


def notebook_task(step):
    return {"notebook_path": NOTEBOOK, "base_parameters": {"step": step, "run": RUN}}


for dag_id, deferrable in (("stock_databricks", False), ("stock_databricks_deferred", True)):
    waiting = {"deferrable": deferrable, "polling_period_seconds": 1}

    with DAG(dag_id, schedule=None):
        DatabricksSubmitRunOperator(
            task_id="submit", new_cluster=CLUSTER, notebook_task=notebook_task("submit"), **waiting
        )

        create = DatabricksCreateJobsOperator(
            task_id="create",
            name=dag_id,
            tasks=[{"task_key": "only", "new_cluster": CLUSTER, "notebook_task": notebook_task("unset")}],
        )
        DatabricksRunNowOperator(
            task_id="run_now", job_id=create.output, notebook_params={"step": "run_now"}, **waiting
        )

        DatabricksNotebookOperator(
            task_id="notebook",
            notebook_path=NOTEBOOK,
            source="WORKSPACE",
            existing_cluster_id="local-shared",
            notebook_params={"step": "notebook", "run": RUN},
            **waiting,
        )

        DatabricksTaskOperator(
            task_id="task",
            new_cluster=CLUSTER,
            task_config={"notebook_task": notebook_task("task")},
            **waiting,
        )

        with DatabricksWorkflowTaskGroup(
            group_id="group",
            databricks_conn_id="databricks_default",
            job_clusters=[{"job_cluster_key": "shared", "new_cluster": CLUSTER}],
            notebook_params={"run": RUN},
        ):
            first = DatabricksNotebookOperator(
                task_id="first",
                notebook_path=NOTEBOOK,
                source="WORKSPACE",
                job_cluster_key="shared",
                notebook_params={"step": "first"},
                **waiting,
            )
            second = DatabricksTaskOperator(
                task_id="second",
                job_cluster_key="shared",
                task_config={"notebook_task": notebook_task("second")},
                **waiting,
            )
            first >> second
