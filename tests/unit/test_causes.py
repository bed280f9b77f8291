"""What the Pipelines page makes of runs: root causes, cells, and what a re-run starts."""

from dataclasses import replace
from datetime import date, timedelta
from types import SimpleNamespace

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

import stackkit
from stackops.pipelines import plan, private, reads
from stackops.pipelines.catalog import Catalog, Entry
from stackops.pipelines.history import Run
from stackops.pipelines.looking import View
from stackops.pipelines.shapes import Shape
from stackops.web.page import grid, reruns
from stackops.web.page.causes import Place, explain
from support.calendars import utc

DAY = date(2010, 12, 9)


def build_dags():
    columns = [stackkit.Column("Id", "id")]
    source = stackkit.Source("sales", "/sales/sales_%Y-%m-%d.csv", columns, table="sales", partition="day")
    tasks = {
        "sales": lambda: source.wait() >> EmptyOperator(task_id="load"),
        "customers": lambda: stackkit.wait_for("sales") >> EmptyOperator(task_id="update"),
        "report": lambda: stackkit.wait_for("customers"),
        "plain": lambda: ExternalTaskSensor(task_id="wait", external_dag_id="report"),
        "opted_out": lambda: stackkit.wait_for("sales", follow=False),
        "day_after": lambda: stackkit.wait_for("sales", "load", offset=timedelta(days=-1)),
        "events": lambda: EmptyOperator(task_id="load"),
        "traffic": lambda: stackkit.wait_for("events"),
        "typos": lambda: [stackkit.wait_for("slaes"), stackkit.wait_for("sales", "zzz")],
        "ping": lambda: stackkit.wait_for("pong"),
        "pong": lambda: stackkit.wait_for("ping"),
        "alone": lambda: EmptyOperator(task_id="work"),
    }
    for name, add_tasks in tasks.items():
        with DAG(name, **(stackkit.hourly if name == "events" else stackkit.daily)(first_day="2010-01-01")) as dag:
            add_tasks()
        yield name, DagSerialization.from_dict(DagSerialization.to_dict(dag))


class Session:
    """Has no backfills, knows a serialised DAG by its name, and counts every run as cleared once."""

    def execute(self, query, values):
        return SimpleNamespace(mappings=lambda: SimpleNamespace(first=lambda: None))

    def scalar(self, query, values):
        return values["dag_id"]

    def scalars(self, query, values):
        return values["run_ids"]


class World(View):
    """Real DAGs, with runs that a test makes up."""

    def __init__(self, dags):
        super().__init__(Session())
        self.runs = {}
        self.catalog = Catalog(None)
        self.catalog.entries = {name: Entry(Shape.of(dag), False, False, 16) for name, dag in dags.items()}
        self.catalog.get = self.catalog.entries.get
        self.history.load = lambda *_: None
        self.history.run = lambda dag_id, _, period: self.runs.get((dag_id, period))

    def period(self, dag_id, day=DAY, hour=0):
        return list(self.cadence(dag_id).periods_of_days(day, day))[hour]

    def add(self, dag_id, state, day=DAY, hour=0, ended=1, **tasks):
        tasks = {task: {"states": [each], "ended": ended} for task, each in tasks.items()}
        self.runs[dag_id, self.period(dag_id, day, hour)] = Run("run", state, utc("2011-01-01"), tasks)

    def cause(self, dag_id, day=DAY, hidden=()):
        return explain(self, set(self.catalog.entries) - set(hidden), dag_id, self.period(dag_id, day))

    def cell(self, dag_id):
        return grid.row(self, dag_id, [DAY])["cells"][0]

    def rerun(self, dag_id):
        steps = reruns.prepare(self, dag_id, DAY, DAY)
        return {name: list(each.values()) for name, each in steps.items()}


@pytest.fixture(scope="module")
def dags():
    return dict(build_dags())


@pytest.fixture
def world(dags, monkeypatch):
    monkeypatch.setattr(private, "serialized_dag", lambda session, name: dags[name])
    monkeypatch.setattr(reads, "of_periods", lambda *_: [])
    return World(dags)


def test_a_wait_is_traced_to_the_file(world):
    world.add("sales", "running", wait_for_file="deferred", load="none")
    world.add("customers", "running", wait_for_sales="deferred", update="none")
    cause = world.cause("customers")
    assert cause.sentence == "customers waits for sales, which waits for sales_2010-12-09.csv on sftp."
    assert cause.place == Place("sales", "run", "wait_for_file")


@pytest.mark.parametrize("sensor", ["running", "up_for_reschedule", "deferred"])
def test_a_plain_sensor_is_traced_to_the_failed_task(world, sensor):
    world.add("customers", "failed", wait_for_sales="success", update="failed")
    world.add("report", "failed", wait_for_customers="failed")
    world.add("plain", "running", wait=sensor)
    assert world.cell("plain") == "waiting"
    assert world.cause("plain").sentence == (
        "plain waits for report, which failed waiting for customers, which failed in its task update."
    )


def test_a_dag_that_the_user_may_not_see_ends_the_trail(world):
    world.add("sales", "failed", wait_for_file="success", load="failed")
    world.add("customers", "failed", wait_for_sales="failed")
    cause = world.cause("customers", hidden=["sales"])
    assert cause.sentence == "customers failed waiting for a DAG that you may not see."
    assert cause.place.dag_id == "customers"


def test_another_period_is_named_and_a_failure_goes_before_a_gap(world):
    world.add("events", "failed", hour=7, load="failed")
    world.add("traffic", "failed", wait_for_events="failed")
    assert world.cause("traffic").sentence == (
        "traffic failed waiting for events (2010-12-09 07:00), which failed in its task load."
    )


def test_a_paused_upstream_without_a_run_leaves_the_sensors_log(world):
    world.catalog.entries["sales"] = replace(world.entry("sales"), paused=True)
    world.add("day_after", "running", wait_for_sales="deferred")
    cause = world.cause("day_after")
    assert cause.sentence == "day_after waits for sales (2010-12-08), which has no run and is paused."
    assert cause.place == Place("day_after", "run", "wait_for_sales")


@pytest.mark.parametrize(
    ("dag_id", "tasks", "words"),
    [
        ("typos", {"wait_for_slaes": "failed"}, "failed waiting for slaes, but there is no such DAG"),
        ("typos", {"wait_for_sales": "failed"}, "failed waiting for sales, but sales has no task 'zzz'"),
        ("customers", {"wait_for_sales": "failed"}, "failed waiting for sales, which has finished by now"),
        ("customers", {"wait_for_sales": "skipped"}, "timed out or was marked failed"),
    ],
)
def test_failures_that_lead_nowhere(world, dag_id, tasks, words):
    world.add("sales", "success", load="success")
    world.add(dag_id, "failed", **tasks)
    assert world.cause(dag_id).sentence == f"{dag_id} {words}."


def test_a_circle_ends(world):
    world.add("ping", "running", wait_for_pong="deferred")
    world.add("pong", "running", wait_for_ping="deferred")
    assert world.cause("ping").sentence == "ping waits for pong, which waits for ping, which closes a circle."


def test_an_hourly_cell_shows_the_worst_of_its_runs(world):
    for hour in range(23):
        world.add("events", "success", hour=hour, load="skipped" if hour else "success")
    assert world.cell("events") == "missing"
    world.add("events", "success", hour=23, load="skipped")
    assert world.cell("events") == "done"
    world.add("events", "failed", hour=5, load="failed")
    assert world.cell("events") == "failed"


def test_a_link_that_is_not_followed_still_shows_as_stale(world):
    world.add("sales", "success", ended=1, load="success")
    world.add("opted_out", "success", ended=2, wait_for_sales="success")
    assert world.cell("opted_out") == "done"
    world.add("sales", "success", ended=3, load="success")
    assert world.cell("opted_out") == "stale"


def test_rows_come_in_linked_groups_upstream_first(world):
    readable = {"report", "customers", "sales", "traffic", "events", "alone"}
    linked = [["sales", "customers", "report"], ["events", "traffic"]]
    assert grid.pipelines(world, readable, unlinked=False) == linked
    assert grid.pipelines(world, readable, unlinked=True) == [*linked, ["alone"]]


@pytest.mark.parametrize("first", [DAY + timedelta(days=1), DAY - timedelta(days=120), date.min])
def test_a_range_that_cannot_be_shown_is_refused(first):
    with pytest.raises(plan.Refused):
        grid.days(first, DAY)


def test_a_rerun_takes_in_plain_sensors_but_not_links_that_opt_out_or_never_ran(world):
    for dag_id in ("customers", "report", "plain", "opted_out", "day_after"):
        world.add(dag_id, "success")
    cleared = {name: ["clear"] for name in ("customers", "report", "plain")}
    assert world.rerun("sales") == {"sales": ["create"]} | cleared
    world.add("day_after", "success", day=DAY + timedelta(days=1))
    assert world.rerun("sales")["day_after"] == ["clear"]


def test_what_lies_below_a_run_under_way_is_not_started_now(world):
    for dag_id in ("sales", "customers", "report", "plain"):
        world.add(dag_id, "success")
    before = reruns.digest(reruns.prepare(world, "sales", DAY, DAY))
    world.add("customers", "running")
    assert world.rerun("sales") == {
        "sales": ["clear"],
        "customers": ["under way"],
        "report": ["follows"],
        "plain": ["left"],
    }
    assert reruns.digest(reruns.prepare(world, "sales", DAY, DAY)) != before
