"""What release 0.1 stored about links opens whole, and opening it starts nothing."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from stackops.keeper.reruns import keep_up
from stackops.migrations import migrate
from stackops.pipelines import requests
from support.isolation import ROOT
from support.linked_dags import D1, D2, D3, D4, DAY, backfill, reader, source
from support.pipelines import LINK_TOKEN

OLD_LINK = {"upstream": "sales", "tasks": [], "group": None, "offset_seconds": 0.0, "follow": True}
LONG_AGO = datetime(2021, 1, 1, tzinfo=UTC)


class OldRelease:
    def __init__(self, pipelines):
        self.pipelines, self.sql = pipelines, pipelines.metadata.sql
        self.sql("DROP SCHEMA stackkit CASCADE; DELETE FROM stack_migrations WHERE name <> 'pipelines/001_state.sql'")
        self.sql((ROOT / "src/stackops/pipelines/migrations/001_state.sql").read_text())

    def ran(self, dag_id, start, minute, state="success"):
        """A run that Airflow has cleaned out since."""
        ended = LONG_AGO + timedelta(minutes=minute)
        tasks = {"work": {"states": [state], "ended": ended.timestamp() - 1}}
        if dag_id != "sales":
            tasks["wait_for_sales"] = {"states": [state], "ended": ended.timestamp() - 5}
            self.sql(
                "INSERT INTO stackkit.link_reads VALUES (%s, %s, 'wait_for_sales', %s, 'sales', "
                "tstzrange(%s, %s, '[]'), 'passed', 'sales succeeded.', 'a fingerprint', %s, false)",
                [dag_id, start, json.dumps(OLD_LINK), start, start, ended - timedelta(seconds=6)],
            )
        row = [dag_id, start, f"scheduled__{start}", ended, json.dumps(tasks)]
        self.sql("INSERT INTO stackkit.finished_runs VALUES (%s, %s, %s, 'success', %s, %s)", row)

    def upgrade(self, zone="UTC"):
        for (dag_id,) in self.sql("SELECT dag_id FROM dag"):
            self.sql("INSERT INTO stackkit.progress VALUES (%s, now())", [f"schedule/{dag_id}/0 0 * * */{zone}"])
        assert "pipelines/002_periods.sql" in migrate(self.pipelines.metadata.url, [ROOT / "src/stackops"])


@pytest.mark.parametrize("zone", ["UTC", "Europe/Berlin", "America/Argentina/Buenos_Aires"])
def test_right_days_stay_done_wrong_ones_show_and_only_a_later_correction_runs_anything(pipelines, monkeypatch, zone):
    monkeypatch.setenv("STACK_TIMEZONE", zone)
    pipelines.add(source(), reader(), reader("sum", window=2 * DAY))
    starts = [pipelines.period("sales", day).start for day in (D1, D2, D3, D4)]
    old = OldRelease(pipelines)
    # The first day was corrected. Its same-day readers followed, and the sum of the second day did not.
    for start, minute in zip(starts, (100, 20, 30, 40), strict=True):
        for dag_id in ("sales", "report", "sum"):
            old.ran(dag_id, start, minute + (dag_id != "sales"), "skipped" if minute == 40 else "success")
    old.sql("INSERT INTO stackkit.file_reruns VALUES ('sales', 'wait', %s, 'v1')", [starts[0]])
    old.upgrade(zone)

    for _ in ("before the keeper has looked", "after"):
        assert pipelines.states("report", D1, D4) == ["done", "done", "done", "skipped"]
        assert pipelines.states("sum", D1, D3) == ["done", "stale", "done"]
        assert pipelines.settle() == []
    with pipelines.view() as view:
        assert not requests.rerun_for_file(view, "sales", "wait", pipelines.period("sales", D1), "v1", "Changed.")
    assert backfill(pipelines, "sum", D1, D3, stale=True) == [("sum", D2)]
    ran = backfill(pipelines, "sales", D2, rerun=True)
    assert sorted(ran) == [("report", D2), ("sales", D2), ("sum", D2), ("sum", D3)]


def test_a_long_history_is_judged_a_few_dags_at_a_time_and_is_unknown_until_then(pipelines, monkeypatch):
    monkeypatch.setattr("stackops.pipelines.changes.MOST_ROWS", 1)
    pipelines.add(source(), reader(), reader("last", "report"))
    old = OldRelease(pipelines)
    old.ran("sales", D1, 5)
    old.ran("report", D1, 1)
    old.ran("last", D1, 2)
    old.upgrade()
    seen = []
    for _ in range(3):
        seen.append([pipelines.state(name, D1).state for name in ("sales", "report", "last")])
        problems = pipelines.client().get("/stale").json()["problems"]
        assert len(problems) == seen[-1].count("unknown")
        with pipelines.view() as view:
            keep_up(view)
    assert seen == [["done", "unknown", "unknown"], ["done", "stale", "unknown"], ["done", "stale", "stale"]]
    assert pipelines.settle() == []


def test_runs_that_airflow_still_has_stay_done_and_a_deferred_link_resumes(pipelines):
    pipelines.add(source(), reader())
    metadata, old = pipelines.metadata, OldRelease(pipelines)
    for dag_id in ("sales", "report"):
        metadata.add_run(dag_id, D1)
    waiting = metadata.add_run("report", D2, "running", tasks={"wait_for_sales": "deferred"})
    old.upgrade()
    assert (pipelines.keep(), pipelines.states("report", D1, D2)) == (False, ["done", "waiting"])

    question = {"dag_id": "report", "run_id": waiting.run_id, "task_id": "wait_for_sales", "link": OLD_LINK}
    question["seen"] = "Waiting: sales 2020-01-02 has no run."

    def answer():
        headers = {"Authorization": f"Bearer {LINK_TOKEN}"}
        return pipelines.client().post("/links/look", json=[question], headers=headers).json()

    assert answer() == [{"verdict": "waiting", "message": question["seen"]}]
    metadata.add_run("sales", D2)
    assert answer()[0]["verdict"] == "passed"
    assert (pipelines.settle(), pipelines.states("report", D1, D2)) == ([("report", D2)], ["done", "done"])
