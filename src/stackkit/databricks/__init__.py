"""The Databricks provider's operators under their own names, safe to retry, clear and overlap.

Change a DAG's import to this package; the arguments are the provider's. See docs/databricks.md.
"""

from stackkit.databricks.compute import SHARED_CLUSTER, cluster, job_cluster
from stackkit.databricks.deploy import DeployNotebooksOperator
from stackkit.databricks.group import DatabricksWorkflowTaskGroup
from stackkit.databricks.jobs import (
    DatabricksCreateJobsOperator,
    DatabricksRunNowOperator,
    DatabricksSubmitRunOperator,
)
from stackkit.databricks.tasks import DatabricksNotebookOperator, DatabricksTaskOperator
from stackkit.databricks.volume import Volume

__all__ = [
    "SHARED_CLUSTER",
    "DatabricksCreateJobsOperator",
    "DatabricksNotebookOperator",
    "DatabricksRunNowOperator",
    "DatabricksSubmitRunOperator",
    "DatabricksTaskOperator",
    "DatabricksWorkflowTaskGroup",
    "DeployNotebooksOperator",
    "Volume",
    "cluster",
    "job_cluster",
]
