"""`stack run` in this process, through the fixture that a deployment's tests use."""

import json
import os
import sys
from datetime import UTC, datetime
from textwrap import dedent

import pytest
from airflow.sdk import DAG
from airflow.sdk.configuration import clear_secrets_backends_cache

import stackkit
from stackops.errors import Problem
from stackops.run import choosing
from stackops.run.borrowed import FILE_SETTING, Borrowed
from support.running import connection, write_dag

pytestmark = pytest.mark.slow
DAY = "2024-02-29"


@pytest.fixture(autouse=True)
def dags(tmp_path, monkeypatch):
    (folder := tmp_path / "dags").mkdir()
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(folder))
    monkeypatch.setattr(sys, "path", [*sys.path])
    hosts = {name: connection(name) for name in ("db", "db_test")}
    borrowed = Borrowed(hosts, {"greeting": "hello"}, {"AIRFLOW_CONN_API": "generic://api"})
    (secrets := tmp_path / "secrets.json").write_text(borrowed.to_json())
    monkeypatch.setenv(FILE_SETTING, str(secrets))
    clear_secrets_backends_cache()
    yield folder
    clear_secrets_backends_cache()


def test_branches_mapping_deferral_and_retries(run_dag, dags):
    write_dag(
        dags,
        """
        @task(retry_delay=timedelta(hours=1))
        def numbers(ti):
            assert ti.try_number > 1
            os.environ["LEFT_BEHIND"] = "yes"
            return [1, 2]

        @task
        def double(number):
            return 2 * number

        @task
        def total(numbers, params):
            return [sum(numbers), str(stackkit.business_day()), params["unit"], os.environ.get("LEFT_BEHIND")]

        wait = TimeDeltaSensor(task_id="wait", delta=timedelta(), deferrable=True)
        task.branch(task_id="branch")(lambda: "wait")() >> [wait, EmptyOperator(task_id="other")]
        wait >> total(double.expand(number=numbers()))
        """,
    )
    result = run_dag("orders", DAY, conf={"unit": "kg"})
    assert result.returned["total"] == [6, DAY, "kg", None]
    done = dict.fromkeys(["numbers", "double[0]", "double[1]", "branch", "wait", "total"], "success")
    assert result.states == done | {"other": "skipped"}
    assert result.errors == {}


def test_it_is_cut_off_from_production(run_dag, dags, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_OWN", "http://production")
    write_dag(
        dags,
        """
        at_the_top = [Variable.get("greeting"), Connection.get("db").host, os.environ.get("AIRFLOW_CONN_OWN")]

        task(task_id="top")(lambda: at_the_top)()
        task(task_id="inside")(lambda: [Connection.get("db").host, stackkit.output_path("a").parent.name])()
        task(task_id="no_test_connection", retries=0)(lambda: Connection.get("api").host)()
        task(task_id="write", on_failure_callback=lambda _: open(__file__ + ".alert", "w"))(
            lambda: Variable.set("greeting", "bye")
        )()
        stackkit.wait_for("sales") >> TriggerDagRunOperator(task_id="start", trigger_dag_id="reports")
        """,
    )
    result = run_dag("orders", DAY, check=False)
    assert result.returned == {"top": ["hello", "db_test", None], "inside": ["db_test", "twins"]}
    assert "'api_test' was not found" in str(result.errors["no_test_connection"])
    assert "may not change the Variable" in str(result.errors["write"])
    assert list(dags.glob("*.alert")) == []
    assert result.states["wait_for_sales"] == result.states["start"] == "success"
    assert f"stack run sales --date {DAY}" in result.notes[0]
    assert os.environ["AIRFLOW_CONN_OWN"] == "http://production"


@pytest.mark.long
def test_a_twins_file_adds_its_allowed_connections_and_can_be_run_itself(run_dag, dags):
    write_dag(dags, 'task(task_id="read")(lambda: Connection.get("api").host)()', name="with_twin")
    twin = """
        import stackkit
        from with_twin import dag
        stackkit.create_test_dag(dag, {"never": lambda: False}, allow_connections="api")
    """
    (dags / "checks.py").write_text(dedent(twin))
    assert run_dag("with_twin", DAY).returned == {"read": "api"}
    with pytest.raises(AssertionError, match=r"twin_checks.never \(failed\)"):
        run_dag("with_twin_test", DAY)


def test_another_secrets_backend_is_refused_before_any_file_is_parsed(run_dag, dags, monkeypatch):
    monkeypatch.setenv("AIRFLOW__WORKERS__SECRETS_BACKEND", "")
    write_dag(dags, 'open(__file__ + ".parsed", "w")')
    with pytest.raises(pytest.fail.Exception, match="would get production's connections"):
        run_dag("orders", DAY)
    assert list(dags.glob("*.parsed")) == []


@pytest.mark.long
def test_one_task_brings_along_only_what_it_needs(run_dag, dags):
    write_dag(
        dags,
        """
        @task(trigger_rule="one_failed")
        def wanted(number, ti):
            return number + ti.xcom_pull(task_ids="pulled")

        def step(name, value=None):
            return task(task_id=name)(lambda: value)()

        mapped = wanted.expand(number=step("numbers", [1, 2]))
        slow = task(task_id="slow")(lambda n: 1 / 0).expand(n=[1])
        create = step("create")
        create >> step("pulled", 10) >> slow >> mapped >> step("later") >> step("remove").as_teardown(setups=create)
        """,
    )
    result = run_dag("orders", DAY, task="wanted")
    assert list(result.states)[-3:] == ["wanted[0]", "wanted[1]", "remove"]
    assert set(result.states) == {"create", "numbers", "pulled", "wanted[0]", "wanted[1]", "remove"}
    assert (result.returned["wanted[0]"], result.returned["wanted[1]"]) == (11, 12)


@pytest.mark.long
def test_every_wait_ends(run_dag, dags):
    write_dag(
        dags,
        """
        from airflow.providers.standard.operators.hitl import ApprovalOperator
        from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync

        task.sensor(task_id="poked")(lambda: False)()
        task.sensor(task_id="rescheduled", mode="reschedule", poke_interval=0.1)(lambda: False)()
        DateTimeSensorAsync(task_id="deferred", target_time="2999-01-01T00:00:00Z")
        ApprovalOperator(task_id="person", subject="Go?")
        task.sensor(task_id="a_sibling")(lambda: os.path.exists(__file__ + ".done"))()
        task(task_id="writes")(lambda: open(__file__ + ".done", "w").close())()
        """,
    )
    result = run_dag("orders", DAY, wait=0.01, check=False)
    errors = {name: type(error).__name__ for name, error in result.errors.items()}
    assert errors == dict.fromkeys(["poked", "rescheduled", "deferred"], "AirflowSensorTimeout") | {"person": "Problem"}
    assert result.states["a_sibling"] == "success"


def test_a_trigger_gets_the_test_connection_and_its_error_fails_the_task(run_dag, dags):
    triggers = """
        from airflow.sdk import BaseOperator, Connection
        from airflow.triggers.base import BaseTrigger, TriggerEvent

        class Look(BaseTrigger):
            def __init__(self, name):
                self.name = name
            def serialize(self):
                return "own_trigger.Look", {"name": self.name}
            async def run(self):
                yield TriggerEvent((await Connection.async_get(self.name)).host)

        class Defer(BaseOperator):
            def execute(self, context):
                self.defer(trigger=Look(self.task_id), method_name="done", kwargs={"kept": 1})
            def done(self, context, event, kept):
                return [event, kept]
    """
    (dags / "own_trigger.py").write_text(dedent(triggers))
    write_dag(dags, 'from own_trigger import Defer\nDefer(task_id="db"), Defer(task_id="api", retries=0)')
    result = run_dag("orders", DAY, check=False)
    assert result.returned == {"db": ["db_test", 1]}
    assert result.states == {"db": "success", "api": "failed"}


@pytest.mark.long
def test_a_result_that_no_task_could_pull_is_given_as_it_was_stored(run_dag, dags):
    (dags / "shapes.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass Box:\n    size: int\n")
    write_dag(dags, 'from shapes import Box\ntask(task_id="make")(lambda: Box(3))()')
    assert run_dag("orders", DAY).returned["make"]["__data__"] == {"size": 3}


def test_mistakes_are_named(run_dag, dags):
    write_dag(dags, 'EmptyOperator(task_id="store")')
    write_dag(dags, "not_defined", name="broken")
    for arguments, message in (
        ({"dag_id": "ordrs"}, "There is no DAG 'ordrs'. Did you mean 'orders'?"),
        ({"dag_id": "orders", "task": "stor"}, "no task 'stor'. Did you mean 'store'?"),
        ({"dag_id": "broken"}, "(?s)dags/broken.py does not load.*not_defined"),
    ):
        with pytest.raises(pytest.fail.Exception, match=message):
            run_dag(**arguments)


@pytest.mark.long
def test_a_child_interpreter_is_answered_too(run_dag, dags):
    write_dag(
        dags,
        f"""
        @task.external_python(python={json.dumps(sys.executable)})
        def child():
            from airflow.sdk import Connection, Variable
            return [Variable.get("greeting"), Connection.get("db").host]

        child()
        """,
    )
    assert run_dag("orders", DAY).returned == {"child": ["hello", "db_test"]}


@pytest.mark.parametrize(
    ("schedule", "when", "label"),
    [
        (stackkit.daily, None, "2024-03-04"),
        (stackkit.daily, DAY, DAY),
        (stackkit.hourly, None, "2024-03-05 11:00"),
        (stackkit.hourly, DAY, f"{DAY} 00:00"),
        (stackkit.hourly, f"{DAY}T08", f"{DAY} 08:00"),
        (stackkit.weekly, DAY, "2024-02-26"),
        (stackkit.monthly, DAY, "2024-02-01"),
        (lambda: {"schedule": None}, DAY, DAY),
    ],
)
def test_which_period_a_date_means(schedule, when, label):
    dag, now = DAG("any", **schedule()), datetime(2024, 3, 5, 12, 30, tzinfo=UTC)
    assert choosing.period(dag, when, now)[1] == label
    with pytest.raises(Problem, match="future"):
        choosing.period(dag, "2024-05-01", now)
