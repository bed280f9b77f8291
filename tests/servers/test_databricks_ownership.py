"""A workspace is shared with people, other stacks and twins. Each keeps its own notebooks and jobs."""

import json

import pytest

from stackkit import create_test_dag
from stackkit.databricks import (
    DatabricksCreateJobsOperator,
    DatabricksNotebookOperator,
    DatabricksRunNowOperator,
    DatabricksSubmitRunOperator,
    DatabricksWorkflowTaskGroup,
    DeployNotebooksOperator,
    saved_jobs,
)
from stackkit.databricks.hook import WorkspaceHook
from stackkit.databricks.probe import problem_with
from stackkit.twins.isolation import BACKEND, BACKEND_SETTING
from support.databricks import drive, register, scenario  # noqa: F401
from support.workspace import WorkspaceError

# ruff: noqa: F811

NOISE = {"schedule": {"quartz_cron_expression": "0 0 0 * * ?"}, "email_notifications": {"on_failure": ["a@b.c"]}}


def tasks(scenario, key="work", **behaviour):
    return [{"task_key": key, "notebook_task": scenario.notebook_task(key, **behaviour)}]


def create_by_hand(scenario, name, **behaviour):
    settings = {"name": name, "tasks": tasks(scenario, "theirs", **behaviour)}
    return scenario.workspace.post("/api/2.2/jobs/create", **settings)["job_id"]


def job(scenario, job_id):
    return scenario.workspace.get("/api/2.2/jobs/get", job_id=job_id)["settings"]


def saving(scenario, kind):
    """A DAG whose task `flow.launch` saves the job `<dag_id>.flow`."""
    with scenario.dag() as dag:
        if kind == "group":
            with DatabricksWorkflowTaskGroup("flow"):
                scenario.notebook("work")
        else:
            DatabricksCreateJobsOperator(task_id="flow.launch", name=f"{dag.dag_id}.flow", tasks=tasks(scenario))
    return dag


def saved_id(run):
    assert run.attempt("flow.launch") == "success", run.errors
    returned = run.xcom("flow.launch")
    return returned["job_id"] if isinstance(returned, dict) else returned


@pytest.fixture
def twins(monkeypatch):
    from airflow.sdk.configuration import clear_secrets_backends_cache

    monkeypatch.setenv(BACKEND_SETTING, BACKEND)
    clear_secrets_backends_cache()
    yield
    clear_secrets_backends_cache()


def test_b1_notebooks_go_to_the_identitys_own_folder_and_follow_it(scenario, drive, tmp_path, monkeypatch):
    (tmp_path / "hello.py").write_text("dbutils.notebook.exit('hello')")
    with scenario.dag() as dag:
        deploy = DeployNotebooksOperator(task_id="deploy", folder=tmp_path)
        deploy >> DatabricksNotebookOperator(task_id="work", notebook_path="hello")
    run = drive(dag)
    with monkeypatch.context() as earlier:
        earlier.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", scenario.workspace.connection(notebook_folder="/Shared/old"))
        assert run.attempt("deploy") == "success"

    assert run.finish() == "success"

    [execution] = scenario.workspace.executions(run_name=f"{dag.dag_id}.work")
    assert execution["notebook_path"] == f"/Users/airflow/airflow/tests/{dag.dag_id}/hello"
    with pytest.raises(WorkspaceError, match="PERMISSION_DENIED"):
        scenario.workspace.notebook("/Users/another/hello", "")


@pytest.mark.parametrize("kind", ["group", "operator"])
def test_b3_only_the_stacks_own_job_is_overwritten(scenario, drive, monkeypatch, kind):
    dag = saving(scenario, kind)
    persons = create_by_hand(scenario, f"{dag.dag_id}.flow")
    with monkeypatch.context() as staging:
        staging.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", scenario.workspace.connection(stack_id="staging"))
        stagings = saved_id(drive(dag, 1))
    before = [job(scenario, persons), job(scenario, stagings)]

    first, second = saved_id(drive(dag, 2)), saved_id(drive(dag, 3))

    assert first == second not in (persons, stagings)
    assert [job(scenario, persons), job(scenario, stagings)] == before
    assert WorkspaceHook().find_job_id_by_name(f"{dag.dag_id}.flow") == first


@pytest.mark.parametrize("kind", ["group", "operator"])
def test_b3_a_job_that_release_0_1_saved_without_a_tag_keeps_its_id(scenario, drive, kind):
    dag = saving(scenario, kind)
    create_by_hand(scenario, f"{dag.dag_id}.flow")
    (old,) = {saved_id(drive(dag, day)) for day in (1, 2)}
    scenario.workspace.post("/api/2.2/jobs/update", job_id=old, fields_to_remove=["tags"])

    assert saved_id(drive(dag, 3)) == old
    assert job(scenario, old)["tags"] == {saved_jobs.OWNER_TAG: "tests"}


def test_b6_a_service_principal_logs_in_by_oauth(scenario, drive, monkeypatch):
    def use(secret):
        connection = json.loads(scenario.workspace.connection(service_principal_oauth=True))
        monkeypatch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", json.dumps(connection | secret | {"login": "airflow"}))

    use({"password": "mistyped"})
    assert "OAuth client id and secret" in problem_with("databricks_default")
    use({})
    assert problem_with("databricks_default") is None
    with scenario.dag() as dag:
        scenario.notebook("work")
    assert drive(dag).finish() == "success"


def test_h6_a_twin_neither_runs_nor_cancels_productions_job(scenario, drive, twins):
    production = create_by_hand(scenario, f"{scenario.dag_id}.nightly", hold=True)
    going = scenario.workspace.post("/api/2.2/jobs/run-now", job_id=production)["run_id"]
    with scenario.dag() as dag:
        DatabricksRunNowOperator(task_id="by_id", job_id=production)
        DatabricksRunNowOperator(task_id="cancelling", json={"job_id": production}, cancel_previous_runs=True)
        DatabricksSubmitRunOperator(task_id="nested", tasks=[{"task_key": "a", "run_job_task": {"job_id": production}}])
        DatabricksSubmitRunOperator(task_id="pipeline", pipeline_task={"pipeline_id": "1"})
    run = drive(create_test_dag(dag))

    for task_id in dag.task_ids:
        assert run.attempt(task_id) == "failed"
        assert "production's" in run.errors[task_id]

    [only] = scenario.workspace.runs(job_id=production)
    assert (only["run_id"], only["state"]["user_cancelled_or_timedout"]) == (going, False)


@pytest.mark.parametrize("name", ["{}.nightly", "{}_test_data"], ids=["plain", "containing the twin's id"])
def test_a_twin_saves_and_runs_a_silent_job_of_its_own(scenario, drive, twins, name):
    name = name.format(scenario.dag_id)
    production = create_by_hand(scenario, name)
    before = job(scenario, production)
    with scenario.dag(2) as dag:
        # The stand-in refuses a schedule and notifications, so a green run shows that they were left out.
        create = DatabricksCreateJobsOperator(task_id="create", name=name, tasks=tasks(scenario), json=NOISE)
        DatabricksRunNowOperator(task_id="by_id", job_id=create.output, deferrable=False)
        create >> DatabricksRunNowOperator(task_id="by_name", job_name=name, deferrable=False)

    assert drive(create_test_dag(dag)).finish() == "success"

    assert scenario.history() == [("work", "SUCCESS")] * 2
    assert job(scenario, production) == before
