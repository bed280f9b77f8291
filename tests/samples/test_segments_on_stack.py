"""`customer_segments` on the real stack, from the files in the drop to the snapshots."""

import json
from collections import Counter
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path

import pytest

from support.sales import sales_file
from support.workspace import Workspace

DAG = "customer_segments"
EXPECTED = Path(__file__).parents[2] / "dags/samples/customer_segments/sql/expected_segments.sql"
NOTEBOOKS = ["invoices", "habits", "scores", "labels"]


@pytest.fixture
def standin(stack, in_step, windows_on):
    return Workspace(stack.url_of("databricks", 8000), stack.secret("databricks_token"))


def backfill(stack, days):
    stack.upload_all({f"sales_{day}.csv": sales_file(day) for day in days})
    stack.cli("backfill", DAG, "--upstream", "--from", days[0], "--to", days[-1])


def executions_of(standin, day):
    rows = [row for row in standin.executions() if row["run_name"].startswith(f"{DAG}.")]
    return [row for row in rows if row["parameters"]["day"] == str(day)]


def assert_equals_plain_sql(stack, day):
    expected = stack.sql(EXPECTED.read_text().replace("%(day)s", f"'{day}'") + " ORDER BY customer_id")
    found = stack.sql(f"SELECT customer_id, segment FROM {DAG} WHERE segment_date = '{day}' ORDER BY customer_id")
    assert found == expected != []


def test_a_day_equals_plain_sql_and_takes_two_clusters_for_four_notebooks(stack, standin):
    backfill(stack, [day := date(2013, 1, 7)])

    assert_equals_plain_sql(stack, day)
    executions = executions_of(standin, day)
    assert [row["task_key"] for row in executions] == NOTEBOOKS
    clusters = [row for row in standin.clusters() if row["run_id"] in {each["run_id"] for each in executions}]
    assert [(row["job_cluster_key"], row["num_workers"]) for row in clusters] == [("small", 2), ("large", 8)]
    assert all(row["stop_time"] for row in clusters)


@pytest.mark.long
def test_a_weeks_backfill_overlaps_and_executes_each_notebook_once_a_day(stack, standin):
    backfill(stack, days := [date(2013, 2, 18) + timedelta(days=n) for n in range(7)])

    folders, spans = Counter(), []
    for day in days:
        executions = executions_of(standin, day)
        assert [(row["task_key"], row["result_state"]) for row in executions] == [(key, "SUCCESS") for key in NOTEBOOKS]
        assert_equals_plain_sql(stack, day)
        folders.update(row["parameters"]["folder"] for row in executions)
        spans.append((executions[0]["start_time"], executions[-1]["end_time"]))
    assert list(folders.values()) == [4] * 7
    (_, first_end), (second_start, _), *_ = sorted(spans)
    assert second_start < first_end


@contextmanager
def taken_for_a_real_workspace(stack):
    """The connection still leads to the stand-in, whose record then shows whether anything was started."""
    path = "/connections/databricks_default"
    extra = json.loads(stack.api.get(path)["extra"])

    def save(extra):
        body = {"connection_id": "databricks_default", "conn_type": "databricks", "extra": json.dumps(extra)}
        stack.api.patch(f"{path}?update_mask=extra", body)

    save(extra | {"standin_url": ""})
    try:
        yield
    finally:
        save(extra)


@pytest.mark.long
@pytest.mark.disruptive
def test_samples_that_have_run_need_consent_for_paid_clusters(stack, standin):
    backfill(stack, [day := date(2013, 4, 1)])
    runs = stack.api.get(f"/dags/{DAG}/dagRuns?logical_date_gte={day}T00:00:00Z&logical_date_lte={day}T23:59:59Z")
    (run_id,) = [run["dag_run_id"] for run in runs["dag_runs"]]

    def clear(task_id):
        body = {"dag_run_id": run_id, "task_ids": [task_id], "dry_run": False, "only_failed": False}
        stack.api.post(f"/dags/{DAG}/clearTaskInstances", body | {"include_downstream": True})
        return stack.finish(DAG, run_id)

    with taken_for_a_real_workspace(stack):
        for task_id in ("segment.labels", "measure.launch", "export_sales"):
            assert clear(task_id) == "failed"
            assert "DATABRICKS_ALLOW_PAID_CLUSTERS=true" in stack.log(DAG, run_id, task_id)
    assert len(executions_of(standin, day)) == 4

    with stack.changed_settings(DATABRICKS_ALLOW_PAID_CLUSTERS="true"), taken_for_a_real_workspace(stack):
        assert clear("export_sales") == "success"
    assert len(executions_of(Workspace(stack.url_of("databricks", 8000), standin.token), day)) == 8
