"""A twin cannot reach production."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from airflow.models import Connection as StoredConnection
from airflow.models import DagRun
from airflow.models import Variable as StoredVariable
from airflow.models.asset import AssetEvent
from airflow.providers.databricks.operators import databricks as stock
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import DAG, Asset, BaseHook, BaseOperator, Connection, Variable, task
from airflow.sdk.configuration import clear_secrets_backends_cache
from airflow.sdk.exceptions import AirflowFailException, DagRunTriggerException
from airflow.serialization.serialized_objects import DagSerialization
from airflow.triggers.base import BaseTrigger, StartTriggerArgs, TriggerEvent
from airflow.utils.session import create_session
from sqlalchemy import func, select

import stackkit
from stackkit import create_test_dag
from stackkit.twins import secrets
from stackkit.twins.isolation import BACKEND, BACKEND_SETTING
from stackkit.twins.marks import is_twin

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def connections(monkeypatch):
    for name, login in {"DB": "production", "DB_TEST": "scratch", "LONELY": "production"}.items():
        monkeypatch.setenv(f"AIRFLOW_CONN_{name}", json.dumps({"conn_type": "generic", "login": login}))
    clear_secrets_backends_cache()
    yield
    clear_secrets_backends_cache()


def login(conn_id="db"):
    return Connection.get(conn_id).login


class LookUpTrigger(BaseTrigger):
    def __init__(self, db_conn_id, interval):
        super().__init__()
        self.db_conn_id, self.interval = db_conn_id, interval
        self.when_built = login()

    def serialize(self):
        return f"{__name__}.LookUpTrigger", {"db_conn_id": self.db_conn_id, "interval": self.interval}

    async def run(self):
        assert self.interval == timedelta(seconds=5)
        with pytest.raises(AirflowFailException, match="may not change"):
            Variable.set("mark", "trigger")
        in_thread = await asyncio.get_running_loop().run_in_executor(None, login, self.db_conn_id)
        yield TriggerEvent([self.when_built, (await Connection.async_get("db")).login, in_thread])


class Deferring(BaseOperator):
    start_from_trigger = True
    start_trigger_args = StartTriggerArgs(f"{__name__}.LookUpTrigger", "resume")

    def execute(self, context):
        self.defer(trigger=LookUpTrigger("db", timedelta(seconds=5)), method_name="resume")

    def resume(self, context, event):
        return [*event, login()]


def test_every_way_to_look_a_connection_up_gives_the_test_one(run_twin):
    with create_session() as session:
        session.add(StoredConnection("stored", "generic", login="production"))
        session.add(StoredConnection("stored_test", "generic", login="scratch"))
    seen = {}

    @task
    def look_up(rendered):
        in_child = "from airflow.sdk import Connection; print(Connection.get('db').conn_id)"
        child = subprocess.run([sys.executable, "-c", in_child], capture_output=True, text=True, check=True)
        assert child.stdout.split()[-1] == "db_test"
        with ThreadPoolExecutor() as pool:
            seen.update(
                template=rendered,
                direct=login(),
                stored=login("stored"),
                hook=BaseHook.get_connection("db").login,
                thread=pool.submit(login).result(),
                asynchronous=asyncio.run(Connection.async_get("db")).login,
                environment=json.loads(os.environ["AIRFLOW_CONN_DB"])["login"],
            )

    @task(pre_execute=lambda context: seen.update(pre_execute=login()))
    def mapped(conn_id):
        seen["mapped"] = login(conn_id)

    @task
    def collect(logins):
        seen.update(zip(["trigger_built", "trigger", "trigger_thread", "resumed"], logins, strict=True))

    with DAG("look_ups") as dag:
        look_up("{{ conn.db.login }}")
        mapped.expand(conn_id=["db"])
        collect(Deferring(task_id="deferred").output)
        BashOperator(task_id="shell", bash_command='test -z "$AIRFLOW_CONN_LONELY"')

    state, tasks = run_twin(create_test_dag(dag, {"check": lambda: seen.update(check=login())}))

    assert state == "success", tasks
    assert len(seen) == 14
    assert seen == dict.fromkeys(seen, "scratch")
    assert login() == login("lonely") == "production"


def test_a_connection_without_a_counterpart_is_refused_unless_allowed(run_twin):
    refusals = []

    @task
    def use():
        try:
            assert login("lonely") == "production"
        except PermissionError as error:
            refusals.append(str(error))
            raise

    with DAG("lonely") as dag:
        use()

    assert run_twin(create_test_dag(dag))[0] == "failed"
    assert "Create 'lonely_test'. With allow_connections=['lonely']" in refusals[0]
    assert "would use production's" in refusals[0]
    assert run_twin(create_test_dag(dag, allow_connections=["lonely"]))[0] == "success"


def test_a_twin_does_not_run_without_the_secrets_backend(run_twin, monkeypatch):
    monkeypatch.delenv(BACKEND_SETTING)
    seen = []
    with DAG("unprotected") as dag:
        task(task_id="use")(lambda: seen.append(login()))()

    assert (run_twin(create_test_dag(dag))[0], seen) == ("failed", [])


def test_a_twin_does_not_run_with_a_connection_that_was_read_while_parsing(run_twin, monkeypatch):
    monkeypatch.setattr(secrets, "read_while_parsing", early := set())
    monkeypatch.setattr("stackkit.twins.isolation.read_while_parsing", early)
    seen = []
    with monkeypatch.context() as parsing, DAG("early") as dag:
        parsing.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "early_test")
        task(task_id="use")(lambda value: seen.append(value))(login())

    assert (run_twin(create_test_dag(dag))[0], seen) == ("failed", [])


def test_h5_a_template_is_redirected_though_a_worker_leaves_the_parsing_context_set(run_twin, monkeypatch):
    monkeypatch.setattr(secrets, "read_while_parsing", early := set())
    monkeypatch.setattr("stackkit.twins.isolation.read_while_parsing", early)
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "templated_test")
    seen = []
    with DAG("templated") as dag:
        task(task_id="use")(lambda value: seen.append(value))("{{ conn.db.login }}")

    assert (run_twin(create_test_dag(dag))[0], seen) == ("success", ["scratch"])


def test_h6_the_providers_own_operators_do_not_reach_productions_jobs(run_twin, monkeypatch):
    executed = []
    with DAG("stock_jobs") as dag:
        stock.DatabricksRunNowOperator(task_id="by_id", job_id=7)
        stock.DatabricksCreateJobsOperator(task_id="by_name", name="nightly")
        stock.DatabricksSubmitRunOperator(task_id="nested", tasks=[{"run_job_task": {"job_id": 7}}])
        stock.DatabricksSubmitRunOperator(task_id="pipeline", pipeline_task={"pipeline_id": "a"})
        stock.DatabricksSubmitRunOperator(task_id="notebook", notebook_task={"notebook_path": "/a"})
    for each in dag.tasks:
        monkeypatch.setattr(type(each), "execute", lambda self, context: executed.append(self.task_id))

    assert (run_twin(create_test_dag(dag))[0], executed) == ("failed", ["notebook"])


def test_h7_a_tag_does_not_make_a_twin(run_twin, monkeypatch, tmp_path):
    monkeypatch.setenv("STACK_DATA_DIR", str(tmp_path))
    seen = []
    with DAG("siblings_test", tags=["twin"]) as dag:
        task(task_id="use")(lambda: seen.append((login(), stackkit.output_path("a").parent)))()

    twin = create_test_dag(dag)
    assert is_twin(twin) and not is_twin(dag)
    assert (run_twin(dag)[0], seen) == ("success", [("production", tmp_path)])
    assert [is_twin(DagSerialization.from_dict(DagSerialization.to_dict(each))) for each in (dag, twin)] == [
        False,
        True,
    ]


def test_production_keeps_its_own_secrets_backend(monkeypatch, tmp_path):
    (tmp_path / "connections.json").write_text(json.dumps({"vault": "generic://filed@example.invalid"}))
    (tmp_path / "variables.json").write_text(json.dumps({"colour": "green"}))
    files = {f"{kind}_file_path": str(tmp_path / f"{kind}.json") for kind in ("connections", "variables")}
    monkeypatch.setenv(BACKEND_SETTING, BACKEND)
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", "airflow.secrets.local_filesystem.LocalFilesystemBackend")
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND_KWARGS", json.dumps(files))

    assert (login("vault"), login("db"), Variable.get("colour")) == ("filed", "production", "green")
    assert asyncio.run(Connection.async_get("vault")).login == "filed"


def test_variables_assets_files_and_other_dags_of_production_stay_untouched(run_twin, monkeypatch, tmp_path):
    monkeypatch.setenv("STACK_DATA_DIR", str(tmp_path))
    StoredVariable.set("mark", "production")
    table = Asset("twin_isolation_table")

    @task(outlets=[table])
    def publish(task=None):
        task.outlets.append(table)
        stackkit.output_path("mark.txt").write_text(Variable.get("mark"))

    @task
    def trigger_by_hand():
        raise DagRunTriggerException(
            trigger_dag_id="next",
            dag_run_id="by_hand",
            conf=None,
            reset_dag_run=False,
            skip_when_already_exists=False,
            wait_for_completion=False,
            allowed_states=[],
            failed_states=[],
            poke_interval=1,
            deferrable=False,
        )

    with DAG("next", schedule=table) as following:
        EmptyOperator(task_id="work")

    @task
    def in_child():
        code = "import stackkit.plugin; from airflow.sdk import Variable; Variable.delete('mark')"
        assert "may not change" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr

    with DAG("writes", user_defined_macros={"store": lambda: Variable.set("mark", "macro")}) as dag:
        in_child()
        BashOperator(task_id="macro", bash_command="echo {{ store() }}")
        publish()
        trigger_by_hand()
        task(task_id="set")(lambda: Variable.set("mark", "twin"))()
        task(task_id="delete")(lambda: Variable.delete("mark"))()
        TriggerDagRunOperator.partial(task_id="trigger").expand(trigger_dag_id=["next"])

    _, tasks = run_twin(create_test_dag(dag), following, create_test_dag(following))

    assert tasks["set"] == tasks["delete"] == tasks["macro"] == tasks["trigger_by_hand"] == "failed"
    assert tasks["publish"] == tasks["in_child"] == tasks["trigger[0]"] == "success"
    assert StoredVariable.get("mark") == (tmp_path / "twins/mark.txt").read_text() == "production"
    with create_session() as session:
        assert session.scalars(select(DagRun.dag_id).where(DagRun.dag_id.like("next%"))).all() == ["next_test"]
        assert not session.scalar(select(func.count()).where(AssetEvent.source_dag_id == "writes_test"))
