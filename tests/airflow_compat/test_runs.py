"""What the keeper relies on when it reads, clears and creates runs."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow.models import DagRun, Log
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from stackops.airflow_compat import run_control, run_history, stored_dags

DATE = datetime(2020, 3, 5, tzinfo=UTC)


@pytest.fixture
def sales(metadata):
    with DAG("sales", schedule="@daily", start_date=DATE, max_active_runs=1) as dag:
        BashOperator(task_id="load", bash_command="true", retries=1)
    metadata.add_dag(dag)
    return metadata


def only_run(metadata):
    [row] = run_history.runs(metadata.session, ["sales"], whole_dags=["sales"])
    metadata.session.commit()
    return row


def test_a_task_that_succeeded_on_a_retry_has_succeeded(sales):
    run = sales.add_run("sales", DATE, "running")
    task = sales.retry(run, "load")
    states, began, ended, marked, *_ = only_run(sales).tasks["load"]
    assert (states, marked) == (["success"], False)
    assert (began, ended) == pytest.approx((task.start_date.timestamp(), task.end_date.timestamp()), abs=0.01)


def test_a_workers_clock_does_not_move_a_task_into_the_future(sales):
    run = sales.add_run("sales", DATE, "running")
    sales.set_task(run, "load", "success", end_date=datetime.now(UTC) + timedelta(hours=1))
    assert only_run(sales).tasks["load"][2] <= datetime.now(UTC).timestamp()


def test_the_events_of_marks_and_deletions_are_those_that_the_rest_api_logs():
    from airflow.api_fastapi.core_api.routes.public.dag_run import dag_run_router
    from airflow.api_fastapi.core_api.routes.public.task_instances import task_instances_router

    logged = {
        route.endpoint.__name__
        for route in (*dag_run_router.routes, *task_instances_router.routes)
        if route.methods & {"PATCH", "DELETE"}
        and any(each.dependency.__name__ == "log_action" for each in route.dependencies)
    }
    ours = {*run_history.RUN_MARKS, *run_history.TASK_MARKS, *run_history.DELETIONS}
    assert logged - ours <= {"delete_task_instance"}
    assert ours - logged <= {"bulk_task_instances"}


def test_a_mark_on_a_finished_run_is_a_change_and_no_execution(sales):
    run = sales.add_run("sales", DATE, "failed", tasks={"load": "failed"})
    since = datetime.now(UTC)
    assert run_history.changed_runs(sales.session, since) == {}
    sales.session.add(Log(event="patch_task_instance", dag_id="sales", extra='{"new_state": "success"}'))
    sales.session.commit()
    sales.task(run, "load").set_state("success", session=sales.session)
    sales.session.commit()
    assert run_history.changed_runs(sales.session, since).keys() == {run.id}
    states, began, ended, marked, *_ = only_run(sales).tasks["load"]
    assert (states, began, marked, ended > since.timestamp()) == (["success"], None, True, True)


@pytest.mark.parametrize(
    ("operator", "logged", "marked"),
    [
        ("BashOperator", "running deferred running success", False),
        ("TimeDeltaSensor", "running deferred", False),
        ("BashOperator", "running deferred", True),
        ("BashOperator", "running", True),
        ("BashOperator", "running failed", True),
    ],
)
def test_without_an_event_a_mark_is_told_by_what_the_worker_logged(sales, operator, logged, marked):
    run = sales.add_run("sales", DATE, "running")
    task = sales.set_task(run, "load", "running")
    sales.session.add_all(Log(event=event, task_instance=task) for event in logged.split())
    sales.set_task(run, "load", "success", operator=operator)
    assert only_run(sales).tasks["load"][3] is marked


def test_a_pool_that_does_not_exist_is_found(sales):
    sales.set_task(sales.add_run("sales", DATE, "running"), "load", "scheduled", pool="nowhere")
    assert only_run(sales).without_pool == ["load", "nowhere", None]


def test_a_clear_queues_the_whole_run_with_a_new_conf_even_if_its_tasks_were_cleaned_out(sales):
    run = sales.add_run("sales", DATE, conf={"rows": 1})
    for _ in ("with its tasks", "without"):
        assert run_control.lock_run(sales.session, "sales", DATE, None) == (run.run_id, "success")
        run_control.clear_run(sales.session, "sales", run.run_id, {})
        run_control.give_way(sales.session, "sales", run.run_id)
        sales.session.commit()
        assert (only_run(sales).state, only_run(sales).tasks) == (
            "queued",
            {"load": [["none"], None, None, False, "", [], False]},
        )
        assert (sales.sql("SELECT conf FROM dag_run"), sales.task(run, "load").priority_weight < 0) == ([({},)], True)
        sales.set_run(run, "success")
        sales.sql("DELETE FROM task_instance")
        sales.session.expire_all()


def test_a_created_run_is_started_by_the_scheduler_and_does_not_count_against_its_next(sales):
    earlier = DATE - timedelta(days=9)  # Before the DAG's start_date.
    dates = {"logical_date": earlier, "data_interval": (earlier, earlier), "run_after": earlier}
    assert run_control.lock_dag(sales.session, "sales")
    run_id = run_control.create_run(sales.session, "sales", backfill=True, conf={}, who="ada", **dates)
    assert list(only_run(sales).tasks) == ["load"]
    assert [run.run_id for run in DagRun.get_queued_dag_runs_to_set_running(sales.session)] == [run_id]
    assert not DagRun.active_runs_of_dags(dag_ids=["sales"], exclude_backfill=True, session=sales.session)


def test_a_slot_passes_only_when_none_is_free(sales):
    waiter, holder = sales.add_run("sales", DATE, "queued"), sales.add_run("sales", DATE + timedelta(days=1), "running")
    assert not run_control.pass_slot(sales.session, "sales", 2, holder.run_id, waiter.run_id)
    assert run_control.pass_slot(sales.session, "sales", 1, holder.run_id, waiter.run_id)
    sales.session.commit()
    states = sales.sql("SELECT state, start_date IS NOT NULL FROM dag_run ORDER BY logical_date")
    assert states == [("running", True), ("queued", False)]


def test_the_stored_dags_and_their_files(sales):
    [row] = stored_dags.present_dags(sales.session)
    assert stored_dags.serialized_dag(sales.session, row.serialized_id).task_ids == ["load"]
    assert stored_dags.a_dag_has_just_appeared(sales.session)
    for _ in range(2):
        stored_dags.request_parsing(sales.session, set(stored_dags.files_by_dag(sales.session).values()))
        sales.session.commit()
    assert sales.sql("SELECT relative_fileloc FROM dag_priority_parsing_request") == [("sales.py",)]
    assert stored_dags.broken_files(sales.session) == set()
