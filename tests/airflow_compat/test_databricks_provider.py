"""The private names of the Databricks provider and of the task runner that stackkit.databricks relies on."""

import pytest
import requests
from airflow.providers.databricks.hooks.databricks import DatabricksHook
from airflow.providers.databricks.operators import databricks as provider
from airflow.sdk import DAG, task

from stackkit.airflow_compat import databricks_provider, task_process
from stackkit.databricks import DatabricksNotebookOperator


def test_the_providers_private_names_are_still_there(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_LOCAL", "databricks://databricks:8000/http")
    hook = databricks_provider.OpenHook("local")
    operator = DatabricksNotebookOperator(task_id="a", notebook_path="/a", max_retries=2)
    submit = provider.DatabricksSubmitRunOperator(task_id="b", run_name="b")

    assert hook.address == "http://databricks:8000"
    assert hook.is_transient(requests.ConnectionError())
    assert databricks_provider.task_settings(operator).keys() >= {"notebook_task", "max_retries"}
    assert databricks_provider.submit_request(submit, {}) == {"run_name": "b"}
    assert databricks_provider.RUN_IF["all_done"] == "ALL_DONE"
    assert hasattr(provider.DatabricksCreateJobsOperator, "_hook")
    assert databricks_provider.run_now_request(provider.DatabricksRunNowOperator(task_id="c", job_id=1), {}) == {
        "job_id": "1"
    }
    for overridden in ("_a_do_api_call", "_get_oidc_token_service_url"):
        assert hasattr(DatabricksHook, overridden)


@pytest.mark.slow
def test_a_task_sees_its_own_state_and_that_of_others(run_twin):
    seen = []

    @task
    def look(_, ti=None):
        seen.append(task_process.task_states(ti.dag_id, ti.run_id, ["look"], ti.map_index))
        seen.append(task_process.task_states(ti.dag_id, ti.run_id, ["before", "after"]))

    with DAG("looking") as dag:
        task(lambda: None, task_id="before")() >> look.expand(_=[0]) >> task(lambda: None, task_id="after")()

    assert run_twin(dag)[0] == "success"
    assert seen == [{"look": "running"}, {"before": "success", "after": None}]
