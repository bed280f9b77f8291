"""What the keeper starts and when, and the routes through which it is asked."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from airflow.sdk import Param

import stackkit
from stackops.keeper.gaps import fill_gaps
from stackops.pipelines import tracker
from support.linked_dags import D1, D2, D3, D4, DAY, backfill, reader, running_total, source
from support.pipelines import quiet_dag, work


def order(pipelines, dag_id, first=D1, last=None, path="/plans", **options):
    return pipelines.client().post(path, json={"dag_id": dag_id, "first": first, "last": last or first, **options})


def status(pipelines, plan):
    return pipelines.client().get(f"/plans/{plan.json()['id']}").json()


def test_w1_two_keepers_and_two_backfills_at_once_start_a_period_once(pipelines):
    pipelines.add(source())
    backfill(pipelines, "sales", D1)
    with ThreadPoolExecutor(2) as threads:
        orders = list(threads.map(lambda last: order(pipelines, "sales", D1, last, rerun=True), [D1, D2]))
        list(threads.map(lambda _: pipelines.keep(), range(2)))
    assert sorted(pipelines.settle()) == [("sales", D1), ("sales", D2)]
    assert [status(pipelines, plan)["status"] for plan in orders] == ["done", "done"]


@pytest.mark.parametrize("by_link", [False, True])
def test_w2_a_cleared_day_gets_the_only_slot_from_the_day_that_waits_for_it(pipelines, by_link):
    with quiet_dag("balance", max_active_runs=1) as dag:
        last = work(depends_on_past=not by_link)
        if by_link:
            stackkit.wait_for("balance", offset=-DAY) >> last
    pipelines.add(dag)
    pipelines.failing.add(("balance", D1))
    pipelines.trigger("balance", D1)
    pipelines.settle()
    pipelines.failing.clear()
    pipelines.metadata.set_run(pipelines.trigger("balance", D2), "running")
    pipelines.clear("balance", D1)
    assert not pipelines.work() or pipelines.state("balance", D1).state == "queued"
    assert pipelines.settle() == [("balance", D1), ("balance", D2)]
    assert pipelines.states("balance", D1, D2) == ["done", "done"]


def test_w2_a_backfill_of_a_failed_day_gets_the_slot_too(pipelines):
    with quiet_dag("balance", max_active_runs=1) as dag:
        work(depends_on_past=True)
    pipelines.add(dag)
    pipelines.failing.add(("balance", D1))
    for day in (D1, D2):
        pipelines.trigger("balance", day)
        pipelines.settle()
    assert pipelines.state("balance", D2).reason == "work in balance 2020-01-01 failed."
    pipelines.failing.clear()
    assert backfill(pipelines, "balance", D1) == [("balance", D1), ("balance", D2)]


def test_w2_a_backfill_is_blocked_by_a_failed_run_that_is_not_the_day_before(pipelines):
    with quiet_dag("balance") as dag:
        work(depends_on_past=True)
    pipelines.add(dag)
    pipelines.failing.add(("balance", D1))
    backfill(pipelines, "balance", D1)
    plan = order(pipelines, "balance", D4)
    assert pipelines.settle() == []
    assert "failed in the earlier run backfill__2020-01-01" in status(pipelines, plan)["blocked_by"]["reason"]


def test_w6_a_backfill_is_blocked_when_runs_without_a_pool_hold_all_slots(pipelines):
    with quiet_dag("sales", max_active_runs=1) as dag:
        work(pool="nowhere")
    pipelines.add(dag)
    plan = order(pipelines, "sales", D1, D3)
    pipelines.settle()
    blocker = status(pipelines, plan)["blocked_by"]
    assert (blocker["label"], "'nowhere' does not exist" in blocker["reason"]) == (D1, True)


def test_a_follower_that_no_longer_imports_blocks_the_plan(pipelines):
    pipelines.add(source(), reader())
    backfill(pipelines, "sales", D1, downstream=True)
    pipelines.metadata.sql("UPDATE dag SET is_stale = true, has_import_errors = true WHERE dag_id = 'report'")
    plan = order(pipelines, "sales", rerun=True)
    pipelines.settle()
    assert status(pipelines, plan)["paused"] == []
    assert status(pipelines, plan)["blocked_by"]["reason"].endswith("report has an import error.")


def test_reruns_keep_a_slot_free_for_the_scheduler_and_their_tasks_give_way(pipelines):
    pipelines.add(source(max_active_runs=3, first_day=datetime.now(UTC).date() - DAY))
    order(pipelines, "sales", D1, D4)
    pipelines.keep()
    assert pipelines.metadata.sql("SELECT count(*), max(priority_weight) < 0 FROM task_instance") == [(2, True)]
    with pipelines.view() as view:
        assert view.pending() == {"sales": 2}


def test_a_scheduled_run_does_not_wait_for_stale_days_and_follows_them_later(pipelines):
    pipelines.add(source(), running_total())
    backfill(pipelines, "sales", D1, D3)
    backfill(pipelines, "total", D1, D2)
    pipelines.clear("sales", D1)
    pipelines.trigger("total", D3)
    pipelines.work()
    assert pipelines.executed[-1] == ("total", D3)
    assert pipelines.state("total", D3).state == "stale"
    assert pipelines.settle() == [("total", D1), ("total", D2), ("total", D3)]


def test_upstream_takes_the_window_along_except_for_all(pipelines):
    pipelines.add(source(), reader(window=3 * DAY), reader("ever", window="all"))
    for dag_id, days in {"report": [D2, D3, D4], "ever": [D4]}.items():
        sales = order(pipelines, dag_id, D4, path="/plans/preview", upstream=True).json()["dags"][0]
        assert (sales["dag_id"], [each["label"] for each in sales["periods"]]) == ("sales", days)


def test_a_blocked_plan_goes_on_once_its_cause_is_mended(pipelines):
    pipelines.add(source(), reader())
    plan = order(pipelines, "report")
    assert pipelines.settle() == []
    blocker = {"dag_id": "sales", "label": D1, "state": "missing", "reason": "It has no run."}
    assert status(pipelines, plan)["blocked_by"] == blocker
    pipelines.trigger("sales", D1)
    assert pipelines.settle() == [("sales", D1), ("report", D1)]
    assert status(pipelines, plan)["status"] == "done"


def test_a_day_that_someone_else_runs_first_is_not_run_twice(pipelines):
    pipelines.add(source())
    order(pipelines, "sales")
    pipelines.trigger("sales", D1)
    pipelines.work()
    assert pipelines.settle() == []


def test_a_conf_that_the_params_refuse_starts_nothing(pipelines):
    pipelines.add(source(params={"rows": Param(1, type="integer")}))
    answer = order(pipelines, "sales", conf={"rows": "many"})
    assert (answer.status_code, "does not accept that conf" in answer.text) == (400, True)
    assert pipelines.settle() == []


def test_a_period_that_the_scheduler_stepped_over_gets_its_run(pipelines):
    pipelines.add(source(first_day=D1))
    pipelines.metadata.sql("UPDATE dag SET next_dagrun = '2020-01-04Z', next_dagrun_create_after = NULL")
    backfill(pipelines, "sales", D3)
    for _ in range(2):
        with pipelines.view() as view:
            fill_gaps(view)
    assert sorted(pipelines.settle()) == [("sales", D1), ("sales", D2)]


def test_h9_nothing_of_a_dags_runs_shows_without_the_right_to_read_them(pipelines):
    pipelines.add(source(), reader())
    pipelines.failing.add(("sales", D1))
    plan, client = order(pipelines, "sales", downstream=True), pipelines.client()
    pipelines.settle()
    pipelines.forbidden.add(("GET", "sales"))
    assert client.get("/plan", params={"dag_id": "sales"}).status_code == 404
    assert client.get("/plan", params={"dag_id": "report", "upstream": True}).status_code == 403
    assert client.get(f"/plans/{plan.json()['id']}").status_code == 404
    assert order(pipelines, "report", path="/plans/preview", upstream=True).status_code == 403
    for answer in (client.get("/stale"), client.get("/plan", params={"dag_id": "report", "first": D1, "last": D1})):
        assert "you may not see" in answer.text
        assert "sales 2020" not in answer.text


@pytest.mark.parametrize("forbidden", [("PUT", "sales"), ("POST", "sales"), ("PUT", "report")])
def test_starting_needs_the_rights_to_edit_and_create_runs(pipelines, forbidden):
    pipelines.add(source(), reader())
    pipelines.forbidden.add(forbidden)
    assert order(pipelines, "sales", downstream=True).status_code == 403
    assert pipelines.settle() == []


def test_cancelling_needs_the_right_to_edit_every_dag_of_the_plan_and_a_token(pipelines):
    pipelines.add(source(), reader())
    plan = order(pipelines, "sales", downstream=True)
    by_cookie = pipelines.client().post("/plans/cancel", json={"dag_id": "sales"}, headers={"Authorization": ""})
    assert by_cookie.status_code == 401
    pipelines.forbidden.add(("PUT", "sales"))
    assert order(pipelines, "report", path="/plans/cancel").status_code == 403
    assert status(pipelines, plan)["status"] == "running"


def test_an_idle_keeper_judges_nothing_and_a_change_only_what_it_reaches(pipelines, monkeypatch):
    pipelines.add(source(), reader(window=2 * DAY))
    backfill(pipelines, "sales", D1, D4, downstream=True)
    judged, period_state = set(), tracker.period_state

    def noting(graph, place, *more):
        judged.add((place[0], str(place[1].day)))
        return period_state(graph, place, *more)

    monkeypatch.setattr(tracker, "period_state", noting)
    pipelines.keep()
    assert judged == set()
    pipelines.clear("sales", D2)
    pipelines.settle()
    assert judged == {("sales", D2), ("report", D2), ("report", D3)}
