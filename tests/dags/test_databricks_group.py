"""What a workflow group accepts and refuses when its DAG is parsed."""

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.providers.databricks.operators import databricks as provider
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, TaskGroup, literal

from stackkit.databricks import (
    DatabricksNotebookOperator,
    DatabricksRunNowOperator,
    DatabricksSubmitRunOperator,
    DatabricksTaskOperator,
    DatabricksWorkflowTaskGroup,
    job_cluster,
)


@pytest.fixture
def dag():
    with DAG("parsed", user_defined_macros={"business_day": str}) as dag:
        yield dag


def parse(dag):
    DagBag("unused", collect_dags=False).bag_dag(dag)


def notebook(task_id="work", **options):
    return DatabricksNotebookOperator(task_id=task_id, **{"notebook_path": "work", **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"notebook_params": {"day": "{{ ds }}"}}, "notebook_params of flow.work uses 'ds'"),
        ({"notebook_params": {"day": "{{ business_day() }}"}}, "uses 'business_day'"),
        ({"notebook_path": "{% if params.a %}a{% endif %}"}, "notebook_path of flow.work uses 'params'"),
        ({"trigger_rule": "all_skipped"}, "trigger rule that Databricks lacks"),
        ({"job_cluster_key": "a", "existing_cluster_id": "b"}, "Keep one"),
    ],
)
def test_what_databricks_would_ignore_on_a_task_is_refused(dag, options, message):
    with DatabricksWorkflowTaskGroup("flow"):
        notebook(**options)

    with pytest.raises(ValueError, match=message):
        parse(dag)


def test_an_xcom_in_a_task_config_is_refused(dag):
    source = EmptyOperator(task_id="source")
    with DatabricksWorkflowTaskGroup("flow"):
        DatabricksTaskOperator(task_id="work", task_config={"notebook_task": {"notebook_path": source.output}})

    with pytest.raises(ValueError, match="another task's output"):
        parse(dag)


@pytest.mark.parametrize(
    "options",
    [
        {"job_clusters": [job_cluster("small", 2, custom_tags={"run": "{{ run_id }}"})]},
        {"extra_job_params": {"tags": {"day": "{{ ds }}"}}},
    ],
)
def test_a_per_run_value_in_the_shared_job_is_refused(dag, options):
    with DatabricksWorkflowTaskGroup("flow", **options):
        notebook()

    with pytest.raises(ValueError, match="all runs share one Databricks job"):
        parse(dag)


def test_templates_that_every_run_shares_are_accepted(dag):
    shared = {"a": "{{ var.value.a }}", "b": "{% raw %}{{job.id}}{% endraw %}", "c": literal("{{job.id}}")}
    with DatabricksWorkflowTaskGroup("flow", notebook_params={"day": "{{ ds }}"}):
        work = notebook(notebook_params=shared)

    parse(dag)

    assert work.upstream_task_ids == {"flow.launch"}


def test_an_outside_task_must_come_before_the_whole_group(dag):
    with DatabricksWorkflowTaskGroup("flow") as group:
        second = notebook("first") >> notebook("second")
    (outside := EmptyOperator(task_id="outside")) >> second

    with pytest.raises(ValueError, match="Put outside before the whole group"):
        parse(dag)

    outside >> group
    parse(dag)


def test_edges_drawn_before_the_group_has_tasks_hold(dag):
    group = DatabricksWorkflowTaskGroup("flow")
    EmptyOperator(task_id="before") >> group >> (after := EmptyOperator(task_id="after"))
    with group:
        notebook()

    assert dag.get_task("flow.launch").upstream_task_ids == {"before"}
    assert "flow.work" in after.upstream_task_ids


def test_two_tasks_with_one_key_are_refused(dag):
    with DatabricksWorkflowTaskGroup("flow"):
        for name in "ab":
            with TaskGroup(name):
                notebook()

    with pytest.raises(ValueError, match="same task key"):
        parse(dag)


@pytest.mark.parametrize(
    "make",
    [
        lambda: EmptyOperator(task_id="work"),
        lambda: provider.DatabricksNotebookOperator(task_id="work", notebook_path="/a", source="WORKSPACE"),
        lambda: DatabricksNotebookOperator.partial(task_id="work").expand(notebook_path=["a"]),
    ],
)
def test_other_kinds_of_task_are_refused(dag, make):
    with pytest.raises(ValueError, match=r"flow\.work cannot be in"), DatabricksWorkflowTaskGroup("flow"):
        make()


@pytest.mark.parametrize("operator", [DatabricksSubmitRunOperator, DatabricksRunNowOperator])
def test_an_idempotency_token_of_the_dags_own_is_refused(dag, operator):
    with pytest.raises(ValueError, match="failed run back"):
        operator(task_id="work", idempotency_token="{{ run_id }}")
