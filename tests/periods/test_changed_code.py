"""Periods that other code made: the keeper, the routes and the commands on Airflow's real tables."""

import json

import pytest

from stackkit.code_versions import version_of, xcom_keys
from stackops.keeper.reruns import before_clean_up
from support.cli_on_pipelines import Cli
from support.linked_dags import D1, D2, D3, backfill, reader, source
from support.pipelines import quiet_dag, work

CHANGED = "Its code has changed since it ran: dags/query.sql."


@pytest.fixture
def cli(pipelines, monkeypatch, capsys):
    edit(pipelines, query="1")
    pipelines.add_with_code(reader(), report="1")
    backfill(pipelines, "sales", D1, D2, downstream=True)
    return Cli(pipelines, monkeypatch, capsys)


def edit(pipelines, query, helper="1"):
    with quiet_dag("sales") as dag:
        work("extract") >> work("load")
    pipelines.add_with_code(dag, query=query, helper=helper)


def sales(pipelines):
    return pipelines.states("sales", D1, D2)


def test_an_edit_marks_that_dags_days_runs_nothing_and_is_restated_with_downstream(cli, pipelines):
    edit(pipelines, query="2")
    assert pipelines.settle() == []
    assert cli("stale").out.splitlines() == [
        f"sales {D1} to {D2} outdated: {CHANGED}",
        "To run the outdated periods of sales: scripts/stack backfill sales --stale",
        "If the change alters no result: scripts/stack harmless sales",
    ]
    listed = json.loads(cli("stale", "--json").out)["periods"]
    assert [(each["state"], each["changed"]) for each in listed] == [("outdated", ["dags/query.sql"])] * 2
    grid = pipelines.client().get("/pipelines/api/grid", params={"first": D2, "last": D2}).json()
    assert [(row["cells"], row["outdated"]) for row in grid["rows"]] == [(["outdated"], 2), (["done"], 0)]

    # A link does not wait for an outdated day, and a backfill of what is missing leaves it.
    assert backfill(pipelines, "report", D1, rerun=True) == [("report", D1)]
    assert backfill(pipelines, "sales", D1, D3) == [("sales", D3)]
    del pipelines.executed[:]
    assert cli("backfill", "sales", "--stale").code == 0
    assert sorted(pipelines.executed) == [(name, day) for name in ("report", "sales") for day in (D1, D2)]
    assert cli("stale").code == 0


@pytest.mark.long
def test_an_edit_that_is_taken_back_leaves_only_the_days_that_ran_it(cli, pipelines):
    edit(pipelines, query="2")
    backfill(pipelines, "sales", D2, rerun=True)
    assert sales(pipelines) == ["outdated", "done"]
    edit(pipelines, query="1")
    assert sales(pipelines) == ["done", "outdated"]


@pytest.mark.long
def test_a_period_is_outdated_until_each_of_its_tasks_has_run_the_new_code(cli, pipelines):
    edit(pipelines, query="2")
    for task, state in (("load", "outdated"), ("extract", "done")):
        pipelines.clear("sales", D1, [task])
        pipelines.settle()
        assert pipelines.state("sales", D1).state == state


@pytest.mark.long
def test_a_task_that_is_now_skipped_does_not_count_with_the_code_of_its_earlier_try(cli, pipelines):
    edit(pipelines, query="2")
    pipelines.skipping = {("sales", D1)}
    backfill(pipelines, "sales", D1, rerun=True)
    assert pipelines.state("sales", D1).state == "skipped"


@pytest.mark.long
def test_it_goes_by_what_the_worker_ran_and_not_by_the_stored_dag(cli, pipelines):
    current = version_of({"dags/query.sql": "1", "dags/helper.sql": "1"})
    pipelines.code_on_worker["sales"] = ["never-stored"]
    assert cli("backfill", "sales", "--from", D1, "--to", D1, "--rerun").code == 1
    assert pipelines.state("sales", D1).reason == "Its code has changed since it ran."
    # A task says this last, when the keeper may have seen its run end already.
    task = pipelines.metadata.task(pipelines.run("sales", D2), "load")
    for key in xcom_keys(task.id, f"{current}~17"):
        pipelines.push(task, key, True)
    assert "was saved while it ran" in pipelines.state("sales", D2).reason
    cli("harmless", "sales")
    assert sales(pipelines) == ["done", "done"]


@pytest.mark.long
@pytest.mark.parametrize("table", ["xcom", "task_instance", "dag_run"])
def test_the_code_of_a_run_outlasts_a_clean_up(cli, pipelines, table):
    with pipelines.view() as view:
        before_clean_up(view)
    pipelines.metadata.sql(f"DELETE FROM {table}")
    pipelines.metadata.sql("DELETE FROM stackkit.judged_dags")  # So that all runs are read again.
    pipelines.keep()
    edit(pipelines, query="2")
    assert [pipelines.state("sales", day).reason for day in (D1, D2)] == [CHANGED] * 2


@pytest.mark.long
def test_a_harmless_change_covers_neither_a_later_one_nor_an_earlier_one(cli, pipelines):
    edit(pipelines, query="2")
    backfill(pipelines, "sales", D2, rerun=True)
    edit(pipelines, query="2", helper="2")
    assert "Would declare the change to dags/helper.sql harmless." in cli("harmless", "sales", "--dry-run").out
    assert sales(pipelines) == ["outdated", "outdated"]

    assert cli("harmless", "sales").out.splitlines() == [
        "Declared the change to dags/helper.sql harmless.",
        "Periods of sales that are no longer outdated: 1.",
        "Still outdated, by an earlier change to dags/helper.sql, dags/query.sql: 1. --all takes them too.",
    ]
    assert (sales(pipelines), pipelines.settle()) == (["outdated", "done"], [])

    edit(pipelines, query="3", helper="2")
    assert pipelines.state("sales", D2).reason == CHANGED
    cli("harmless", "sales", "--all")
    assert sales(pipelines) == ["done", "done"]
    assert cli("harmless", "sales").out.startswith("No period of sales is outdated.")
    assert cli("harmless", "sales", "--undo").out == "Took back the last declaration for sales.\n"
    assert pipelines.state("sales", D2).reason == CHANGED
    cli("harmless", "sales", "--undo")
    assert "No change to sales has been declared harmless." in cli("harmless", "sales", "--undo").err

    assert "Did you mean 'sales'?" in cli("harmless", "sale").err
    pipelines.forbidden.add(("PUT", "sales"))
    assert "You may not edit the runs of sales." in cli("harmless", "sales").err


@pytest.mark.long
def test_history_from_before_fingerprints_is_never_outdated(pipelines):
    pipelines.add(source())
    backfill(pipelines, "sales", D1)
    for query in "12":
        pipelines.add_with_code(source(), query=query)
        assert (pipelines.settle(), pipelines.state("sales", D1).state) == ([], "done")


@pytest.mark.long
def test_a_plain_dag_is_outdated_and_restated_too(pipelines):
    from airflow.sdk import DAG

    def plain(query):
        with DAG("plain", schedule="@daily") as dag:
            work()
        pipelines.add_with_code(dag, query=query)

    plain("1")
    pipelines.trigger("plain", D1)
    pipelines.settle()
    plain("2")
    assert (pipelines.settle(), pipelines.state("plain", D1).reason) == ([], CHANGED)
    assert backfill(pipelines, "plain", D1, D2, stale=True) == [("plain", D1)]
    assert pipelines.state("plain", D1).state == "done"


@pytest.mark.long
def test_the_keeper_has_the_users_of_a_changed_file_read_first(pipelines, tmp_path, monkeypatch):
    from stackops.keeper.reparse import Reparser

    def asked_for():
        with pipelines.view() as view:
            reparser.reparse(view)
        return sorted(pipelines.metadata.sql("DELETE FROM dag_priority_parsing_request RETURNING relative_fileloc"))

    (dags := tmp_path / "dags").mkdir()
    for name in ("sales.py", "report.py", "query.sql"):
        (dags / name).touch()
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(dags))
    pipelines.add_with_code(source(), query="1")
    pipelines.add(reader())
    reparser = Reparser()
    (dags / "query.sql").unlink()
    assert [asked_for(), asked_for()] == [[("sales.py",)], []]
    pipelines.add(source())
    assert [asked_for(), asked_for()] == [[("report.py",)], []]
