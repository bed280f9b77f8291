"""Every pattern runs on the stack and ends as its page says."""

from datetime import date
from pathlib import Path

import pytest

from stackctl.runs import run_path
from support.runs import backfill_day, first_run, forget_runs, mark_success
from support.waiting import wait_until

FOLDER = Path(__file__).parents[2] / "dags/samples/patterns"


def states(**tasks_by_state):
    return {task: state for state, tasks in tasks_by_state.items() for task in tasks.split()}


def documented_trigger_rules():
    """The table on the pattern's page is the expectation, so that it cannot go stale."""
    lines = (FOLDER / "trigger_rules.md").read_text().splitlines()
    header, *rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines if line[:2] == "| "]
    return {f"{group}.{row[0]}": state for row in rows for group, state in zip(header[1:], row[1:], strict=True)}


# A case is a DAG's id without "pattern_", and after a colon what is special about the run.
EXPECTED = {
    "chain": (
        "success",
        states(
            success="start fetch_sales fetch_stock clean_sales clean_stock "
            "report_margin report_turnover publish announce"
        ),
    ),
    "branching": (
        "success",
        states(success="choose load_changes join", skipped="load_everything join_with_default_rule"),
    ),
    "branching:everything": (
        "success",
        states(success="choose load_everything join", skipped="load_changes join_with_default_rule"),
    ),
    "trigger_rules": (
        "success",
        states(success="succeeds end", failed="fails", skipped="skips") | documented_trigger_rules(),
    ),
    "cascading_skip": (
        "success",
        states(success="report is_there_work", skipped="find_work transform load report_after_short_circuit"),
    ),
    "latest_only:scheduled": ("success", states(success="load_day latest_only refresh_dashboard")),
    "latest_only:manual": ("success", states(success="load_day latest_only refresh_dashboard")),
    "latest_only:backfill": ("success", states(success="load_day latest_only", skipped="refresh_dashboard")),
    "taskflow": ("success", states(success="list_amounts summarise average report")),
    "mapping": ("success", states(success="list_quantities price[0] price[1] price[2] total")),
    "mapping:empty": ("success", states(success="list_quantities", skipped="price total")),
    "task_groups": (
        "success",
        states(
            success="europe.load europe.checks.row_count europe.checks.no_duplicates "
            "asia.load asia.checks.row_count asia.checks.no_duplicates publish"
        ),
    ),
    "sensors": ("success", states(success="pick_moment poke reschedule defer")),
    "retries": ("failed", states(success="flaky", failed="too_slow hopeless")),
    "setup_teardown": ("success", states(success="create_folder work remove_folder")),
    "setup_teardown:failing": ("failed", states(success="create_folder remove_folder", failed="work")),
    "virtualenv": ("success", states(success="in_own_environment compare")),
    "external_python": ("success", states(success="in_other_python compare")),
    "queues": ("success", states(success="light heavy")),
    "trigger_dag_run": ("success", states(success="start_export")),
    "triggered": ("success", states(success="export")),
    "asset_producer": ("success", states(success="update_prices")),
    "asset_consumer": ("success", states(success="count_updated_rows")),
}
TRIGGERED_WITH = {
    "branching:everything": {"conf": {"load": "everything"}},
    "latest_only:manual": {"day": date(2015, 2, 2)},
    "mapping:empty": {"conf": {"quantities": []}},
    "setup_teardown:failing": {"conf": {"fail": True}},
}
STARTED_BY_AIRFLOW = {
    "latest_only:scheduled": "scheduled",
    "latest_only:backfill": "backfill",
    "triggered": "operator_triggered",
    "asset_consumer": "asset_triggered",
}


def dag_of(case):
    return f"pattern_{case.partition(':')[0]}"


DAGS = sorted({dag_of(case) for case in EXPECTED} | {"pattern_depends_on_past"})


class Runs:
    def __init__(self, stack):
        self.stack, self.ids = stack, {}

    def path(self, case):
        return run_path(dag_of(case), self.ids[case])

    def finish(self, case):
        if case in STARTED_BY_AIRFLOW:
            self.ids[case] = first_run(self.stack, dag_of(case), STARTED_BY_AIRFLOW[case])
        return self.stack.finish(dag_of(case), self.ids[case])

    def tasks(self, case):
        return self.stack.task_states(dag_of(case), self.ids[case])

    def details(self, case, field):
        self.finish(case)
        return {task: self.stack.task(dag_of(case), self.ids[case], task)[field] for task in self.tasks(case)}

    def result(self, case, task_id):
        self.finish(case)
        return self.stack.api.get(f"{self.path(case)}/taskInstances/{task_id}/xcomEntries/return_value")["value"]


@pytest.fixture(scope="module")
def runs(stack):
    """Starts every run, so that they proceed side by side while the tests collect them."""
    runs = Runs(stack)
    try:
        for dag_id in DAGS:
            forget_runs(stack, dag_id)
            stack.pause(dag_id, False)
        for case in EXPECTED:
            if case not in STARTED_BY_AIRFLOW:
                runs.ids[case] = stack.trigger(dag_of(case), **TRIGGERED_WITH.get(case, {}))
        backfill_day(stack, "pattern_latest_only", date(2015, 2, 1))
        for case, day, fail in (("depends_on_past:first", 1, True), ("depends_on_past:second", 2, False)):
            runs.ids[case] = stack.trigger(dag_of(case), day=date(2015, 2, day), conf={"fail": fail})
        yield runs
    finally:
        for dag_id in DAGS:
            stack.pause(dag_id)


def test_every_pattern_is_run_here_starts_paused_and_explains_itself():
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag(FOLDER)
    assert not bag.import_errors
    assert sorted(bag.dag_ids) == DAGS
    for dag in bag.dags.values():
        assert dag.is_paused_upon_creation
        assert dag.doc_md.startswith("### ")
        assert not (dag.on_failure_callback or dag.deadline or dag.catchup)


@pytest.mark.parametrize("case", EXPECTED)
def test_final_states(case, runs):
    assert (runs.finish(case), runs.tasks(case)) == EXPECTED[case]


def test_a_failed_day_holds_up_the_next(runs, stack):
    first, second = "depends_on_past:first", "depends_on_past:second"
    assert runs.finish(first) == "failed"
    assert runs.tasks(first) == states(success="load_day", failed="carry_balance_forward")
    wait_until(lambda: runs.tasks(second)["load_day"] == "success", "the second day to start")
    assert runs.tasks(second)["carry_balance_forward"] is None

    mark_success(stack, dag_of(first), runs.ids[first], "carry_balance_forward")
    assert runs.finish(second) == "success"
    assert runs.tasks(second) == states(success="load_day carry_balance_forward")


@pytest.mark.parametrize(
    ("case", "task_id", "value"),
    [
        ("taskflow", "report", "The average order is 30.00"),
        ("mapping", "total", 30),
        ("virtualenv", "in_own_environment", "4.0.0"),
        ("external_python", "in_other_python", "/usr"),
        ("triggered", "export", "exported europe"),
        ("asset_consumer", "count_updated_rows", 3),
    ],
)
def test_values_reach_their_tasks(case, task_id, value, runs):
    assert runs.result(case, task_id) == value


def test_only_what_may_be_retried_is_retried(runs):
    assert runs.details("retries", "try_number") == {"flaky": 2, "too_slow": 2, "hopeless": 1}


def test_the_heavy_task_went_through_its_queue(runs):
    assert runs.details("queues", "queue") == {"light": "default", "heavy": "heavy"}
