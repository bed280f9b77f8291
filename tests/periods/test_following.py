"""A correction is followed, and no wrong day shows as done: the keeper on Airflow's real tables."""

from collections import Counter
from datetime import UTC, date, datetime

import pytest
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
from airflow.sdk import DAG, TaskGroup

import stackkit
from stackkit.airflow_compat import sensors
from stackops.airflow_compat import run_control
from stackops.keeper.reruns import before_clean_up
from stackops.pipelines import notes, requests
from support.linked_dags import D1, D2, D3, D4, DAY, backfill, reader, running_total, source
from support.pipelines import quiet_dag, work


@pytest.fixture
def pair(pipelines):
    pipelines.add(source(), reader())
    backfill(pipelines, "sales", D1, downstream=True)
    return pipelines


def test_d1_d2_a_correction_reaches_a_window_a_month_and_a_running_total_once_each(pipelines):
    first, last = date(2020, 1, 28), date(2020, 2, 3)
    days = [first + number * DAY for number in range(7)]
    files, tables = dict.fromkeys(days, 1), {name: {} for name in ("sales", "three", "close", "total")}

    def compute(dag_id, period, _):
        day, sales = period.day, tables["sales"]
        tables[dag_id][day] = {
            "sales": lambda: files[day],
            "three": lambda: sum(sales.get(day - back * DAY, 0) for back in range(3)),
            "close": lambda: sum(value for each, value in sales.items() if each.month == day.month),
            "total": lambda: sales[day] + tables["total"].get(day - DAY, 0),
        }[dag_id]()

    pipelines.on_task = compute
    close = reader("close", schedule=stackkit.monthly)
    pipelines.add(source(first_day=first), reader("three", window=3 * DAY), close, running_total())
    for dag_id in ("sales", "three", "total"):
        backfill(pipelines, dag_id, str(first), str(last))
    backfill(pipelines, "close", D1)
    assert pipelines.state("close", D1).left_out == 27

    files[date(2020, 1, 30)] = 501
    pipelines.clear("sales", "2020-01-30")
    pipelines.work()
    # The keeper has not looked yet.
    assert pipelines.states("three", str(first), str(last)) == ["done"] * 2 + ["stale"] * 3 + ["done"] * 2
    assert pipelines.states("total", str(first), str(last)) == ["done"] * 2 + ["stale"] * 5
    ran = pipelines.settle()
    assert Counter(dag_id for dag_id, _ in ran) == {"three": 3, "close": 1, "total": 5}
    assert list(tables["three"].values()) == [1, 2, 503, 503, 503, 3, 3]
    assert (tables["close"], tables["total"][last]) == ({date(2020, 1, 1): 504}, 507)
    assert set(pipelines.states("total", str(first), str(last))) == {"done"}


def test_a_burst_runs_each_period_of_a_diamond_once(pipelines):
    with quiet_dag("bottom") as bottom:
        [stackkit.wait_for("sales", window="all"), stackkit.wait_for("report", window="month")] >> work()
    pipelines.add(source(max_active_runs=1), reader(), bottom)
    backfill(pipelines, "sales", D1, D3, downstream=True)
    with pipelines.view() as view:
        for period in view.finished_periods("sales"):
            assert requests.rerun_for_file(view, "sales", "work", period, "v2", "The file changed.")
            assert not requests.rerun_for_file(view, "sales", "work", period, "v2", "The file changed.")
    assert sorted(pipelines.settle()) == [(name, day) for name in ("bottom", "report", "sales") for day in (D1, D2, D3)]


def test_d2_depends_on_past_is_followed_in_order(pipelines):
    with quiet_dag("balance") as dag:
        work(depends_on_past=True)
    pipelines.add(dag)
    backfill(pipelines, "balance", D1, D4)
    pipelines.clear("balance", D2)
    assert pipelines.settle() == [("balance", D2), ("balance", D3), ("balance", D4)]


@pytest.mark.parametrize("by_link", [True, False])
def test_a_running_total_goes_on_after_a_skipped_day_and_a_correction_gets_past_it(pipelines, by_link):
    with quiet_dag("total") as past:
        stackkit.wait_for("sales") >> work(depends_on_past=True)
    pipelines.add(source(), running_total() if by_link else past)
    pipelines.skipping.add(("sales", D2))
    backfill(pipelines, "sales", D1, D3, downstream=True)
    assert pipelines.states("total", D1, D3) == ["done", "skipped", "done"]
    assert backfill(pipelines, "sales", D1, rerun=True) == [("sales", D1), *(("total", day) for day in (D1, D2, D3))]


def test_d5_a_moved_link_and_a_renamed_task_start_nothing_and_are_still_followed(pipelines):
    pipelines.add(source(), reader("report", "sales", "work"))
    pipelines.trigger("report", D1)
    pipelines.settle()  # Its link waits, and so begins before the upstream has ended.
    backfill(pipelines, "sales", D1)
    with quiet_dag("report") as moved, TaskGroup("inputs"):
        stackkit.wait_for("sales", "load") >> work("write")
    pipelines.add(source(task_id="load"), moved)
    assert (pipelines.settle(), pipelines.state("report", D1).state) == ([], "done")
    assert backfill(pipelines, "sales", D1, rerun=True) == [("sales", D1), ("report", D1)]


def test_a_widened_window_is_judged_as_it_is_declared_now(pipelines):
    pipelines.add(source(), reader())
    backfill(pipelines, "sales", D1, D2, downstream=True)
    backfill(pipelines, "sales", D1, rerun=True)
    pipelines.add(reader(window=2 * DAY))
    assert pipelines.states("report", D1, D2) == ["done", "stale"]
    assert pipelines.settle() == [("report", D2)]


def test_d6_a_deleted_rerun_is_made_again(pair):
    pair.clear("sales", D1)
    pair.work()
    assert pair.keep()
    pair.delete("report", D1)
    assert pair.state("report", D1).state == "stale"
    assert pair.settle() == [("report", D1)]
    assert pair.state("report", D1).state == "done"


def test_d6_a_run_that_was_cleared_and_deleted_while_the_keeper_was_away_is_made_again(pair):
    pair.clear("sales", D1)
    pair.work()
    pair.delete("sales", D1)
    assert pair.state("report", D1).state == "stale"
    assert pair.settle() == [("sales", D1), ("report", D1)]


@pytest.mark.parametrize("task_id", [None, "wait_for_sales"])
def test_d6_what_was_marked_shows_so_and_is_still_followed(pipelines, task_id):
    pipelines.add(source(), reader())
    pipelines.trigger("report", D1)
    pipelines.settle()
    pipelines.mark("report", D1, task_id)
    pipelines.settle()
    assert pipelines.state("report", D1).state == "marked"
    assert backfill(pipelines, "sales", D1) == [("sales", D1), ("report", D1)]
    assert pipelines.state("report", D1).state == "done"


def test_d6_a_marked_rerun_stays_marked_until_the_next_change(pair):
    pair.clear("sales", D1)
    pair.work()
    pair.keep()
    pair.mark("report", D1)
    assert (pair.settle(), pair.state("report", D1).state) == ([], "marked")
    assert backfill(pair, "sales", D1, rerun=True) == [("sales", D1), ("report", D1)]


def test_d6_tasks_of_a_rerun_that_are_marked_with_no_trace_in_the_audit_log_show_so(pair):
    pair.clear("sales", D1)
    pair.work()
    pair.keep()
    pair.metadata.sql("UPDATE task_instance SET state = 'success' WHERE dag_id = 'report'")
    pair.settle()
    assert pair.state("report", D1).state == "marked"


def test_marking_a_failed_task_lets_its_readers_go_on(pipelines):
    pipelines.add(source(), reader("report", "sales", "work"))
    pipelines.failing.add(("sales", D1))
    backfill(pipelines, "sales", D1, downstream=True)
    assert pipelines.state("report", D1).reason == "work in sales 2020-01-01 failed."
    pipelines.mark("sales", D1, "work")
    assert ("report", D1) in pipelines.settle()
    assert pipelines.state("report", D1).state == "done"


def test_clearing_only_the_link_does_not_pass_for_reading_again(pair):
    pair.pause("report")
    backfill(pair, "sales", D1, rerun=True)
    pair.clear("report", D1, ["wait_for_sales"])
    pair.pause("report", False)
    pair.work()
    assert pair.state("report", D1).state == "stale"


@pytest.mark.parametrize("absent", ["sales", "report"])
def test_d7_a_change_is_not_lost_while_a_file_is_absent(pair, absent):
    pair.clear("sales", D1)
    pair.work()
    pair.remove_file(absent)
    assert pair.settle() == []
    assert absent == "report" or pair.state("report", D1).state == "unknown"
    pair.metadata.sql("UPDATE dag_run SET updated_at = updated_at - interval '1 day'")
    pair.remove_file(absent, False)
    assert pair.settle() == [("report", D1)]


def test_a_link_that_failed_while_its_upstream_was_absent_runs_again(pair):
    pair.remove_file("sales")
    pair.clear("report", D1)
    pair.settle()
    assert pair.state("report", D1).state == "failed"
    pair.remove_file("sales", False)
    assert pair.settle() == [("report", D1)]


def test_d8_a_cron_that_never_fires_stops_nothing(pair):
    with DAG("never", schedule="0 0 31 2 *") as never:
        work()
    pair.add(never)
    pair.metadata.add_run("never", None, run_type="manual")
    assert backfill(pair, "sales", D1, rerun=True) == [("sales", D1), ("report", D1)]
    assert pair.client().get("/stale").json() == {"periods": [], "problems": {}}


def test_d8_a_dag_that_cannot_be_started_says_so_and_stops_no_other(pipelines, monkeypatch):
    pipelines.add(source(), reader(), reader("cursed"))
    backfill(pipelines, "sales", D1, downstream=True)
    clear_run = run_control.clear_run

    def refusing(session, dag_id, *more):
        clear_run(session, dag_id, *more)
        if dag_id == "cursed":
            raise ValueError("No.")

    monkeypatch.setattr(run_control, "clear_run", refusing)
    assert backfill(pipelines, "sales", D1, rerun=True) == [("sales", D1), ("report", D1)]
    assert pipelines.client().get("/stale").json()["problems"] == {
        "cursed": ["The keeper failed at starting runs: No."]
    }
    assert pipelines.state("cursed", D1).state == "stale"


def test_d9_a_held_file_shows_in_its_period(pipelines):
    columns = [stackkit.Column("amount", "numeric")]
    files = stackkit.Source("sales", path="sales_%Y-%m-%d.csv", table="sales", partition="day", columns=columns)
    with quiet_dag("sales") as dag:
        sensor = files.wait()
    pipelines.add(dag)
    backfill(pipelines, "sales", D1)
    for held, expected in [({pipelines.period("sales", D1): "Its checksum is wrong."}, "held"), ({}, "done")]:
        with pipelines.view() as view:
            notes.set_held_files(view, "sales", sensor.task_id, held)
        assert pipelines.state("sales", D1).state == expected
        assert [each["reason"] for each in pipelines.client().get("/stale").json()["periods"]] == list(held.values())


def test_d10_history_keeps_its_days_in_another_time_zone(pipelines, monkeypatch):
    monkeypatch.setenv("STACK_TIMEZONE", "Europe/Berlin")
    pipelines.add(source(), reader())
    backfill(pipelines, "sales", D2, D3, downstream=True)
    pipelines.metadata.sql("DELETE FROM dag_run WHERE logical_date < '2020-01-02'")
    monkeypatch.setenv("STACK_TIMEZONE", "Europe/London")
    history = {"former_timezones": [["Europe/Berlin", datetime.now(UTC).timestamp()]]}
    monkeypatch.setattr("stackkit.schedules._stack_history", lambda: history)
    pipelines.add(source(), reader())
    assert pipelines.settle() == []
    assert pipelines.states("report", D1, D4) == ["missing", "done", "done", "missing"]
    assert backfill(pipelines, "sales", D3, rerun=True) == [("sales", D3), ("report", D3)]


@pytest.mark.parametrize("run_type", ["scheduled", "manual"])
def test_d10_a_run_that_was_on_time_is_not_early_when_the_schedule_moves_later(pipelines, run_type):
    pipelines.add(source())
    run = pipelines.metadata.add_run("sales", D1, run_type=run_type)
    on_time = datetime(2020, 1, 2, 0, 0, 1, tzinfo=UTC)
    pipelines.metadata.set_task(run, "work", "success", queued_dttm=on_time, start_date=on_time)
    pipelines.metadata.sql("UPDATE stackkit.progress SET up_to = '2019-01-01Z' WHERE name = 'following since'")
    pipelines.add(source(at="06:00"))
    assert (pipelines.settle(), pipelines.state("sales", D1).state) == ([], "done")


def test_daily_runs_do_not_pass_for_a_month_after_the_schedule_has_changed(pipelines):
    pipelines.add(source())
    backfill(pipelines, "sales", D1, D2)
    pipelines.add(source(schedule=stackkit.monthly))
    assert (pipelines.settle(), pipelines.state("sales", D1).state) == ([], "unknown")
    assert backfill(pipelines, "sales", D1, stale=True) == [("sales", D1)]
    assert pipelines.state("sales", D1).state == "done"


def test_depends_on_past_after_a_day_with_no_run_is_incomplete_until_that_has_run(pipelines):
    with quiet_dag("balance", first_day=D1) as dag:
        work(depends_on_past=True)
    pipelines.add(dag)
    for day in (D1, D3):
        backfill(pipelines, "balance", day)
    assert pipelines.states("balance", D1, D3) == ["done", "missing", "incomplete"]
    assert backfill(pipelines, "balance", D2) == [("balance", D2), ("balance", D3)]


def test_d5_renaming_an_awaited_task_that_is_not_the_last_starts_nothing(pipelines):
    def both(name):
        with quiet_dag("sales") as dag:
            work(name) >> work("archive")
        return dag, reader("report", "sales", name)

    pipelines.add(*both("load"))
    run = pipelines.metadata.add_run("sales", D1, "running", tasks={"load": "success"})
    pipelines.metadata.add_run("report", D1)
    pipelines.metadata.set_task(run, "archive", "success")
    pipelines.metadata.set_run(run, "success")
    pipelines.add(*both("load_file"))
    assert (pipelines.settle(), pipelines.state("report", D1).state) == ([], "done")


def test_d11_a_run_before_its_period_is_over_is_not_done(pipelines):
    pipelines.add(source())
    today = datetime.now(UTC).date()
    pipelines.trigger("sales", today, "manual")
    assert pipelines.settle() == [("sales", str(today))]
    state = pipelines.state("sales", today)
    assert (state.state, state.judge_again_at) == ("incomplete", pipelines.period("sales", today).end.timestamp())


def test_d13_a_plain_sensor_is_read_with_its_execution_delta(pipelines, monkeypatch):
    monkeypatch.setattr(ExternalTaskSensor, "template_fields", list(ExternalTaskSensor.template_fields))
    monkeypatch.setattr(ExternalTaskSensor, sensors.FIELD, None, raising=False)
    sensors.serialize_execution_delta()
    with quiet_dag("plain") as plain:
        ExternalTaskSensor(task_id="wait", external_dag_id="sales", execution_delta=DAY) >> work()
    with quiet_dag("opaque") as opaque:
        ExternalTaskSensor(task_id="wait", external_dag_id="sales", execution_date_fn=lambda date: date)
    pipelines.add(source(), plain, opaque)
    backfill(pipelines, "sales", D1, D3)
    backfill(pipelines, "plain", D2, D3)
    pipelines.metadata.add_run("opaque", D1)
    assert backfill(pipelines, "sales", D2, rerun=True, sensors=True) == [("sales", D2), ("plain", D3)]
    assert backfill(pipelines, "sales", D1, rerun=True) == [("sales", D1)]
    assert pipelines.states("plain", D2, D3) == ["stale", "done"]
    assert pipelines.state("opaque", D1).state == "unknown"


def test_a_failed_rerun_leaves_its_readers_stale_and_a_gap_incomplete(pipelines):
    pipelines.add(source(), reader(window=2 * DAY), reader("lenient", window=2 * DAY, allow_gaps=True))
    backfill(pipelines, "sales", D1, D2)
    backfill(pipelines, "sales", D2, downstream=True)
    pipelines.failing.add(("sales", D1))
    assert backfill(pipelines, "sales", D1, rerun=True) == [("sales", D1), ("lenient", D2)]
    strict, lenient = pipelines.state("report", D2), pipelines.state("lenient", D2)
    assert (strict.state, strict.reason) == ("stale", "Waiting: sales 2020-01-01 failed.")
    assert (lenient.state, lenient.gaps) == ("incomplete", 1)
    pipelines.failing.clear()
    assert sorted(backfill(pipelines, "sales", D1)) == [("lenient", D2), ("report", D2), ("sales", D1)]
    assert pipelines.state("lenient", D2).state == "done"


def test_w5_periods_before_the_first_day_are_left_out_and_followed_once_they_run(pipelines):
    pipelines.add(source(first_day=D3), reader(window=3 * DAY), reader("ever", window="all"))
    backfill(pipelines, "sales", D3, downstream=True)
    assert pipelines.state("report", D3).left_out == 2
    assert sorted(backfill(pipelines, "sales", D1)) == [("ever", D3), ("report", D3), ("sales", D1)]
    assert (pipelines.state("report", D3).state, pipelines.state("report", D3).left_out) == ("done", 1)


def test_a_limit_leaves_older_periods_stale(pipelines):
    recent = str(datetime.now(UTC).date() - 2 * DAY)
    pipelines.add(source(), reader(follow=30 * DAY))
    for day in (D1, recent):
        backfill(pipelines, "sales", day, downstream=True)
    for day in (D1, recent):
        pipelines.clear("sales", day)
    assert sorted(pipelines.settle()) == [("report", recent), ("sales", D1), ("sales", recent)]
    state = pipelines.state("report", D1)
    assert (state.state, state.will_rerun) == ("stale", False)
    assert "does not follow that far back" in state.reason


def test_cleaned_runs_still_count_and_still_follow(pair):
    with pair.view() as view:
        before_clean_up(view)
    pair.metadata.sql("DELETE FROM dag_run")
    with pair.view() as view:
        before_clean_up(view)
    assert pair.metadata.sql("SELECT * FROM stackkit.link_looks") == []
    assert (pair.state("report", D1).state, pair.state("report", D1).run_id) == ("done", None)
    assert backfill(pair, "sales", D1) == []
    assert backfill(pair, "sales", D1, rerun=True) == [("sales", D1), ("report", D1)]


def test_dags_that_wait_for_each_other_do_not_loop(pipelines):
    with quiet_dag("ping") as ping:
        work() >> stackkit.wait_for("pong")
    pipelines.add(ping, reader("pong", "ping", "work"))
    for dag_id in ("ping", "pong"):
        pipelines.trigger(dag_id, D1)
    pipelines.settle()
    pipelines.clear("ping", D1)
    assert pipelines.settle() == [("ping", D1)]
    assert "circle" in pipelines.state("pong", D1).reason


def test_h2_what_ran_after_the_warehouses_backup_runs_again(pair):
    taken_at = datetime.now(UTC)
    backfill(pair, "sales", D2, downstream=True)
    pair.metadata.sql("INSERT INTO stackkit.restores VALUES ('warehouse', %s, %s)", [taken_at, datetime.now(UTC)])
    assert pair.states("sales", D1, D2) == ["done", "stale"]
    assert pair.settle() == [("sales", D2), ("report", D2)]
    assert pair.states("report", D1, D2) == ["done", "done"]


def test_h2_what_airflow_has_forgotten_runs_again(pair):
    now = datetime.now(UTC)
    pair.metadata.sql("INSERT INTO stackkit.restores VALUES ('metadata', %s, %s)", [now, now])
    pair.metadata.sql("INSERT INTO stackkit.forgotten_runs VALUES ('sales', '2020-01-01Z', %s)", [now])
    assert pair.settle() == [("sales", D1), ("report", D1)]
