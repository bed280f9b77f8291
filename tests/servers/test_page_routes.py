"""What the Pipelines page is told, by the real routes on real Postgres."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG

import stackkit
from stackkit.airflow_compat import sensors
from stackops.pipelines import notes
from support.pipelines import quiet_dag, work

DAY, NEXT_DAY = "2020-03-02", "2020-03-03"
OWN = {"X-Requested-With": "pipelines"}


class Page:
    def __init__(self, pipelines):
        self.pipelines, self.client = pipelines, pipelines.client()

    def add(self, dag_id, *links, **options):
        """Each link is a function that makes a task."""
        with quiet_dag(dag_id, **options) as dag:
            [link() for link in links] >> work()
        self.pipelines.add(dag)

    def run(self, *dag_ids, day=DAY):
        for dag_id in dag_ids:
            self.pipelines.trigger(dag_id, day)
        self.pipelines.settle()

    def get(self, route, **query):
        return self.client.get(f"/pipelines/api/{route}", params=query)

    def grid(self, first=DAY, last=DAY, **query):
        return self.get("grid", first=first, last=last, **query).raise_for_status().json()

    def rows(self, **query):
        return {row["dag_id"]: row for row in self.grid(**query)["rows"]}

    def cells(self):
        return {name: row["cells"][0] for name, row in self.rows().items()}

    def cell(self, dag_id, day=DAY):
        return self.get("cell", dag_id=dag_id, day=day).raise_for_status().json()["runs"][0]

    def rerun(self, dag_id, day=DAY):
        asked = {"dag_id": dag_id, "first": day, "last": day}
        preview = self.get("rerun", **asked).raise_for_status().json()
        self.client.post("/pipelines/api/rerun", json=asked | preview, headers=OWN).raise_for_status()
        return [(step["dag_id"], step["role"], step["periods"]) for step in preview["steps"]]


@pytest.fixture
def page(pipelines):
    columns = [stackkit.Column("Id", "id")]
    source = stackkit.Source("orders", "/in/orders_%Y-%m-%d.csv", columns, table="orders", partition="day")
    page = Page(pipelines)
    page.add("orders", source.wait)
    page.add("totals", lambda: stackkit.wait_for("orders"))
    page.add("report", lambda: stackkit.wait_for("totals"))
    return page


def test_rows_come_in_linked_groups_upstream_first(page):
    page.add("alone")
    page.add("series", lambda: work("step", depends_on_past=True))
    rows = page.rows().values()
    assert [(row["dag_id"], row["group"], row["upstreams"]) for row in rows] == [
        ("orders", 0, []),
        ("totals", 0, ["orders"]),
        ("report", 0, ["totals"]),
        ("series", 1, []),
    ]
    assert "alone" in page.rows(unlinked=True)


def test_a_failure_is_traced_to_its_file_and_log(page, pipelines):
    pipelines.failing = {("orders", DAY)}
    page.run("orders", "totals", "report")
    cell = page.cell("report")
    assert (cell["state"], cell["root"]["dag_id"], cell["root"]["reason"], cell["root"]["file"]) == (
        "failed",
        "orders",
        "Its task wait_for_file failed.",
        f"orders_{DAY}.csv on sftp",
    )
    assert cell["log"].startswith("dags/orders/runs/scheduled__2020-03-02T00%3A00")
    assert cell["log"].endswith("/tasks/wait_for_file")


def test_a_wait_is_traced_to_the_day_with_no_run_and_stops_at_a_hidden_dag(page, pipelines):
    page.run("totals", "report")
    assert page.cells() == {"orders": "missing", "totals": "waiting", "report": "waiting"}
    cell = page.cell("report")
    assert (cell["root"]["dag_id"], cell["root"]["state"]) == ("orders", "missing")
    assert cell["log"].endswith("/tasks/wait_for_orders")

    pipelines.forbidden = {("GET", "orders")}
    assert page.cell("report")["root"]["reason"] == "The cause is in a DAG that you may not see."
    assert page.get("cell", dag_id="orders", day=DAY).status_code == 404
    assert "orders" not in page.get("grid", first=DAY, last=DAY).text


def test_a_link_to_a_dag_that_does_not_exist_says_so(page):
    page.add("typo", lambda: stackkit.wait_for("<nothing>", task_id="wait"))
    page.run("typo")
    assert page.cell("typo")["reason"].startswith("There is no DAG '<nothing>'.")


def test_marked_unknown_incomplete_and_left_out_show_in_their_cells(page, pipelines):
    page.add("week", lambda: stackkit.wait_for("orders", window=timedelta(days=7), allow_gaps=True))
    pipelines.failing = {("orders", "2020-03-01")}
    page.run("orders", day="2020-03-01")
    page.run("orders", "totals", "report", "week")
    assert (page.cells()["week"], page.rows()["week"]["left_out"]) == ("incomplete", {DAY: 5})
    assert page.cell("week")["left_out"] == 5

    pipelines.clear("report", DAY)
    pipelines.mark("report", DAY)
    assert page.cells()["report"] == "marked"
    pipelines.remove_file("orders")
    assert page.cells()["totals"] == "unknown"
    assert "orders" in page.cell("totals")["reason"]


def test_d9_a_held_file_shows_in_its_cell_and_an_unwatchable_source_in_its_row(page, pipelines):
    page.run("orders", "totals")
    with pipelines.view() as view:
        held = {pipelines.period("orders", DAY): "Its checksum is wrong."}
        notes.set_held_files(view, "orders", "wait_for_file", held)
        notes.set_problem(view, "orders", "wait_for_file", "It cannot be watched.")
    assert (page.cells()["orders"], page.cell("orders")["reason"]) == ("held", "Its checksum is wrong.")
    assert page.rows()["orders"]["problems"] == ["It cannot be watched."]


def test_d8_a_schedule_with_no_periods_spoils_no_other_row(page, pipelines):
    for name, schedule in {"never": "0 0 31 2 *", "drifting": timedelta(minutes=7)}.items():
        with DAG(name, schedule=schedule) as dag:
            stackkit.wait_for("orders")
        pipelines.add(dag)
    pipelines.metadata.add_run("never", None, run_type="manual", run_after=datetime(2020, 3, 3, 9, tzinfo=UTC))
    page.run("orders")
    rows = page.rows()
    assert (rows["orders"]["cells"], rows["drifting"]["cells"]) == (["done"], [None])
    assert rows["drifting"]["problems"]
    assert rows["never"]["cells"] != [None]
    assert page.get("cell", dag_id="drifting", day=DAY).status_code == 400


def test_w6_a_cell_names_the_pool_that_does_not_exist(page):
    page.add("pooled", lambda: work("first", pool="nowhere"))
    page.run("pooled")
    assert page.cell("pooled")["state"] == "waiting"
    assert "the pool 'nowhere' does not exist" in page.cell("pooled")["reason"]


def test_an_hourly_cell_shows_the_worst_of_its_runs(page, pipelines):
    page.add("hours", schedule=stackkit.hourly)
    pipelines.metadata.add_run("hours", f"{DAY}T03:00:00Z")
    assert page.rows(unlinked=True)["hours"]["cells"] == ["missing"]
    pipelines.metadata.add_run("hours", f"{DAY}T05:00:00Z", "failed")
    assert page.rows(unlinked=True)["hours"]["cells"] == ["failed"]
    assert page.cell("hours")["label"] == f"{DAY} 05:00"


def test_a_rerun_is_only_asked_for_shows_its_progress_and_runs_each_day_once(page, pipelines):
    page.add("opted_out", lambda: stackkit.wait_for("orders", follow=False))
    page.run("orders", "totals", "report", "opted_out")
    assert page.rerun("orders") == [
        ("orders", "run", [DAY]),
        ("totals", "follows", [DAY]),
        ("report", "follows", [DAY]),
    ]
    assert pipelines.run("orders", DAY).state == "success"  # Only the keeper starts runs.
    assert [(plan["dag_id"], plan["who"], plan["left"]) for plan in page.grid()["plans"]] == [("orders", "ada", 1)]
    assert page.rows()["report"]["to_rerun"] == 1
    assert (page.cells()["orders"], page.cells()["report"]) == ("queued", "stale")

    page.rerun("orders")  # A double click.
    assert pipelines.settle() == [("orders", DAY), ("totals", DAY), ("report", DAY)]
    assert page.cells() == {"orders": "done", "totals": "done", "report": "done", "opted_out": "stale"}
    assert page.grid()["plans"] == []


def test_d13_a_rerun_takes_the_day_that_a_plain_sensor_really_read(page, pipelines, monkeypatch):
    monkeypatch.setattr(ExternalTaskSensor, "template_fields", list(ExternalTaskSensor.template_fields))
    monkeypatch.setattr(ExternalTaskSensor, sensors.FIELD, None, raising=False)
    sensors.serialize_execution_delta()  # As the DAG processor does.
    page.add("plain", lambda: ExternalTaskSensor(task_id="w", external_dag_id="orders", execution_delta=timedelta(1)))
    page.run("orders", day="2020-03-01")
    page.run("orders", "plain")
    page.run("plain", day=NEXT_DAY)
    assert page.rerun("orders") == [("orders", "run", [DAY]), ("plain", "run", [NEXT_DAY])]
    assert pipelines.settle() == [("orders", DAY), ("plain", NEXT_DAY)]


def test_a_rerun_needs_the_rights_the_page_itself_and_the_list_that_was_shown(page, pipelines):
    page.run("orders")
    asked = {"dag_id": "orders", "first": DAY, "last": DAY}
    asked |= page.get("rerun", **asked).json()
    assert page.client.post("/pipelines/api/rerun", json=asked).status_code == 403
    pipelines.forbidden = {("PUT", "orders")}
    assert page.client.post("/pipelines/api/rerun", json=asked, headers=OWN).status_code == 403
    pipelines.forbidden = set()
    page.run("totals")
    assert page.client.post("/pipelines/api/rerun", json=asked, headers=OWN).status_code == 409
    assert pipelines.settle() == []


def test_a_range_that_cannot_be_shown_is_refused(page):
    for first in (NEXT_DAY, "2019-01-01", "0001-01-01"):
        assert page.get("grid", first=first, last=DAY).status_code == 400
