"""What a twin may not touch in the Databricks workspace that it shares with production."""

import pytest
from airflow.providers.databricks.operators import databricks_repos, warehouse
from airflow.sdk.exceptions import AirflowFailException

from stackkit.databricks import twin_jobs
from stackkit.twins.scope import Scope
from stackkit.twins.unredirectable import refuse_stock_databricks_jobs

TWIN = Scope("sales_test")


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        (databricks_repos.DatabricksReposCreateOperator, {"git_url": "https://github.com/example/sales"}),
        (databricks_repos.DatabricksReposUpdateOperator, {"repo_id": "1", "branch": "main"}),
        (databricks_repos.DatabricksReposDeleteOperator, {"repo_id": "1"}),
        (warehouse.DatabricksStartWarehouseOperator, {"warehouse_id": "1"}),
        (warehouse.DatabricksStopWarehouseOperator, {"warehouse_id": "1"}),
    ],
)
def test_h6_a_twin_changes_no_git_folder_and_no_warehouse(operator, options):
    with pytest.raises(AirflowFailException, match="Git folder or a SQL warehouse"):
        refuse_stock_databricks_jobs(operator(task_id="change", **options), TWIN)


def test_h6_a_job_that_production_saved_is_refused_whatever_its_name(monkeypatch):
    monkeypatch.setattr(twin_jobs, "current_scope", lambda: TWIN)
    jobs = {
        1: {"name": "pricing_ab_test"},
        2: {"name": "pricing", "tags": {twin_jobs.OWNER_TAG: "a1_test"}},
        3: {"name": "pricing_ab_test", "tags": {twin_jobs.OWNER_TAG: "a1"}},
    }
    for allowed in (1, 2):
        twin_jobs.refuse_productions_job(allowed, jobs.get)
    with pytest.raises(AirflowFailException, match="production's Databricks job 3"):
        twin_jobs.refuse_productions_job(3, jobs.get)
