"""A twin is a full copy of its DAG, and making one changes nothing of the original."""

import copy
import json
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import airflow.example_dags
import airflow.providers.standard.example_dags
import pendulum
import pytest
from airflow.dag_processing.dagbag import BundleDagBag, DagBag
from airflow.providers.databricks.operators.databricks import DatabricksNotebookOperator
from airflow.providers.databricks.operators.databricks_workflow import DatabricksWorkflowTaskGroup
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, Asset, CronDataIntervalTimetable, task
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import TimeRestriction

import stackkit
from stackkit import create_test_dag
from stackkit.periods import cadence_of


def passes():
    return True


def serialised(dag):
    return copy.deepcopy(DagSerialization.to_dict(dag))


def as_scheduler_sees(dag):
    return DagSerialization.from_dict(serialised(dag))


def edges(dag, among):
    return {(a, b) for a in among for b in dag.get_task(a).downstream_task_ids if b in among}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
def test_every_example_dag_of_airflow_gets_a_twin_and_stays_as_it_was(monkeypatch):
    from airflow import plugins_manager
    from airflow.example_dags.plugins.decreasing_priority_weight_strategy import DecreasingPriorityStrategy
    from airflow.example_dags.plugins.workday import AfterWorkdayTimetable

    # The examples' own plugins, which Airflow loads only together with them.
    for registry, plugin in [
        ("get_timetables_plugins", AfterWorkdayTimetable),
        ("get_priority_weight_strategy_plugins", DecreasingPriorityStrategy),
    ]:
        known = getattr(plugins_manager, registry)() | {f"{plugin.__module__}.{plugin.__name__}": plugin}
        monkeypatch.setattr(plugins_manager, registry, known.copy)
    examples = {}
    for package in (airflow.example_dags, airflow.providers.standard.example_dags):
        examples |= DagBag(Path(package.__file__).parent).dags
    assert len(examples) > 100

    for dag_id, dag in examples.items():
        before = serialised(dag)
        twin = create_test_dag(dag, [passes])
        twin.validate()
        twin.check_cycle()
        stored = as_scheduler_sees(twin)

        assert serialised(dag) == before, dag_id
        assert stored.dag_id == f"{dag_id}_test"
        assert not stored.timetable.can_be_scheduled, dag_id
        assert edges(stored, dag.task_ids) == edges(dag, dag.task_ids), dag_id
        assert set(stored.task_group_dict) == {*dag.task_group_dict, "twin_checks"}, dag_id
        assert all(task.dag is twin and not task.outlets for task in twin.tasks), dag_id
        # A form that differed from parse to parse would make a new DAG version each time.
        assert serialised(create_test_dag(dag, [passes])) == serialised(twin), dag_id


def test_arguments_point_at_the_twins_tasks_and_need_not_be_copyable():
    with DAG("arguments") as dag:
        first = task(passes)()
        task(task_id="second")(lambda value, lock: None)(value={"nested": [first]}, lock=threading.Lock())

    twin = create_test_dag(dag)

    assert twin.get_task("second").op_kwargs["value"]["nested"][0].operator is twin.get_task("passes")
    assert dag.get_task("second").op_kwargs["value"]["nested"][0].operator is dag.get_task("passes")


def test_a_long_chain_does_not_exhaust_the_stack():
    with DAG("long") as dag:
        step, value = task(lambda value: value, task_id="step"), 0
        for number in range(1500):
            value = step.override(task_id=f"step_{number}")(value)

    assert len(create_test_dag(dag).tasks) == 1502


def test_a_databricks_workflow_group_becomes_a_job_of_its_own():
    connection = {"databricks_conn_id": "databricks_default"}
    with DAG("spark") as dag, DatabricksWorkflowTaskGroup(group_id="job", **connection):
        DatabricksNotebookOperator(
            task_id="one", notebook_path="/one", source="WORKSPACE", existing_cluster_id="c", **connection
        )

    twin = create_test_dag(dag)

    launch = twin.get_task("job.launch")
    assert launch.tasks_to_convert["job.one"] is twin.get_task("job.one")
    assert launch.create_workflow_json()["name"] == "spark_test.job"
    assert dag.get_task("job.launch").create_workflow_json()["name"] == "spark.job"


def test_a_twin_alerts_nobody_and_leads_to_other_twins():
    def alert(context):
        raise AssertionError

    defaults = {"on_failure_callback": alert, "on_retry_callback": alert, "outlets": [Asset("table")]}
    with DAG("loud", **stackkit.daily(deadline=timedelta(hours=1), default_args=defaults)) as dag:
        ExternalTaskSensor(task_id="plain", external_dag_id="a")
        stackkit.wait_for("b")
        TriggerDagRunOperator(task_id="start", trigger_dag_id="c")
        BashOperator.partial(task_id="mapped").expand(bash_command=["true"])
    dag.on_failure_callback = alert
    assert dag.deadline

    twin = create_test_dag(dag, [passes])

    assert not (twin.deadline or twin.on_failure_callback or twin.has_on_failure_callback)
    for each in [*twin.tasks, twin.get_task("mapped").unmap({"bash_command": "true"})]:
        assert not (each.on_failure_callback or each.on_retry_callback or each.outlets or each.email)
    assert twin.get_task("plain").external_dag_id == "a_test"
    assert twin.get_task("wait_for_b").external_dag_id == "b_test"
    assert twin.get_task("start").trigger_dag_id == "c_test"
    assert dag.get_task("start").trigger_dag_id == "c"


@pytest.mark.parametrize(
    ("arguments", "hours"),
    [
        (lambda: stackkit.daily(), 24),
        (lambda: stackkit.hourly(), 1),
        (lambda: {"schedule": CronDataIntervalTimetable("0 0 * * *", "UTC")}, 24),
        (lambda: {"schedule": "@daily"}, 0),
    ],
)
def test_a_twin_is_never_scheduled_and_a_date_means_what_it_does_in_production(arguments, hours):
    with DAG("timed", **arguments()) as dag:
        EmptyOperator(task_id="work", start_date=datetime(2020, 1, 1, tzinfo=UTC))
    day = pendulum.datetime(2014, 3, 5)

    twin = as_scheduler_sees(create_test_dag(dag))

    anytime = TimeRestriction(day, None, catchup=True)
    assert twin.timetable.next_dagrun_info(last_automated_data_interval=None, restriction=anytime) is None
    assert twin.timetable.infer_manual_data_interval(run_after=day) == (day, day.add(hours=hours))
    assert cadence_of(twin.timetable) == cadence_of(dag.timetable)
    assert twin.get_task("work").start_date is None


PRODUCTION = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, dag

with DAG("classic") as classic:
    BashOperator(task_id="work", bash_command="work.sh")

@dag
def decorated():
    BashOperator(task_id="work", bash_command="work.sh")

decorated()
"""
TWINS = """
from pipeline.production_dag import classic, decorated
from stackkit import create_test_dag

create_test_dag(classic)
create_test_dag(decorated())
assert classic.dag_id == "classic"
"""


@pytest.fixture
def parse_twins_file(tmp_path):
    (tmp_path / "pipeline").mkdir()
    (tmp_path / "pipeline/production_dag.py").write_text(PRODUCTION)
    (tmp_path / "pipeline/work.sh").write_text("echo production")
    (tmp_path / "work.sh").write_text("echo something else")
    (tmp_path / "twins_dag.py").write_text(TWINS)
    yield lambda: BundleDagBag(tmp_path / "twins_dag.py", bundle_path=tmp_path, safe_mode=False)
    sys.path.remove(str(tmp_path))
    del sys.modules["pipeline"], sys.modules["pipeline.production_dag"]


def test_a_twins_file_registers_only_twins_which_keep_productions_template_files(parse_twins_file):
    bag = parse_twins_file()

    assert not bag.import_errors
    assert sorted(bag.dags) == ["classic_test", "decorated_test"]
    assert {dag.get_task("work").bash_command for dag in bag.dags.values()} == {"echo production"}


def test_one_setting_switches_twins_off(parse_twins_file, monkeypatch):
    monkeypatch.setenv("LOAD_TWINS", "false")
    bag = parse_twins_file()
    assert (bag.dags, bag.import_errors) == ({}, {})

    monkeypatch.setenv("LOAD_TWINS", "nope")
    assert "Set it to true or false" in json.dumps(parse_twins_file().import_errors)


def test_mistakes_are_explained():
    with DAG("mistakes") as dag:
        work = EmptyOperator(task_id="work")

    for checks, message in [
        ([work], "outside any DAG"),
        ([passes, passes], "name of its own"),
        ([lambda: True], "name of its own"),
        ([passes()], "without calling it"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            create_test_dag(dag, checks)
    with pytest.raises(ValueError, match="twin already"):
        create_test_dag(create_test_dag(dag))
    with pytest.raises(TypeError, match="needs a DAG"):
        create_test_dag("mistakes")
