"""The keeper cancels what no task waits for: Airflow's own state store on Postgres, and the stand-in."""

from types import SimpleNamespace

import pytest

from stackkit.databricks import DatabricksWorkflowTaskGroup
from stackkit.databricks.unwatched import KEY
from stackops.airflow_compat.task_notes import notes_under
from stackops.keeper.databricks import cancel_unwatched_runs
from support.databricks import drive, register, scenario  # noqa: F401

# ruff: noqa: F811


@pytest.fixture
def keep(metadata, scenario):
    """One round of the keeper. Returns whether the run is being cancelled, and how many notes are left."""

    def one_round():
        cancel_unwatched_runs(SimpleNamespace(session=metadata.session))
        notes = notes_under(metadata.session, KEY)
        metadata.session.commit()
        [run] = scenario.runs()
        parts = [run, *scenario.workspace.run(run["run_id"])["tasks"]]
        return any(part["state"]["user_cancelled_or_timedout"] for part in parts), len(notes)

    return one_round


def test_b2_a_task_that_is_marked_failed_before_a_triggerer_has_it(keep, scenario, drive):
    with scenario.dag(retries=1) as dag:
        scenario.notebook("work", hold=True)
    run = drive(dag)
    assert run.attempt("work", triggerer=False) == "deferred"
    assert keep() == (False, 1)
    run.mark("work", "up_for_retry")
    assert keep() == (False, 1)

    run.mark("work", "failed")
    scenario.workspace.fail(503, path="runs/cancel", count=1)

    assert [keep(), keep()] == [(False, 1), (True, 0)]


@pytest.mark.parametrize(("state", "cancelled"), [("skipped", True), ("success", False)])
def test_b2_a_group_whose_tasks_end_before_they_start(keep, scenario, drive, state, cancelled):
    with scenario.dag() as dag, DatabricksWorkflowTaskGroup("flow"):
        scenario.notebook("first", hold=True)
        scenario.notebook("second", hold=True)
    run = drive(dag)
    assert run.attempt("flow.launch") == "success"
    run.mark("flow.first", state)
    assert keep() == (False, 1)

    run.mark("flow.second", state)

    assert keep() == (cancelled, 0)
