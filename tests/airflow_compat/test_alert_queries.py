"""What alerts rely on in Airflow's tables."""

import asyncio
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG
from airflow.sdk.definitions.callback import AsyncCallback
from airflow.sdk.definitions.deadline import DeadlineAlert, DeadlineReference

from stackkit import alerts
from stackkit.alerts.deadline import QueuedUnlessBackfill, alert_if_late
from stackkit.alerts.listener import ERROR_KEY
from stackops.airflow_compat import alerts as queries
from support.alerts import break_import, cancelled_backfill_run, fail, new_backfill

DAY = "2020-03-05"
HOUR = timedelta(hours=1)


def dag(dag_id="sales", **options):
    with DAG(dag_id, schedule="@daily", start_date=datetime(2020, 1, 1, tzinfo=UTC), **options) as made:
        EmptyOperator(task_id="load", retries=1)
        EmptyOperator(task_id="other")
    return made


def test_a_failed_run_has_its_tasks_last_tries_and_their_errors(metadata):
    metadata.add_dag(dag())
    run = fail(metadata, "sales", DAY, other="KeyError: 1")
    metadata.retry(run, "load", "success")
    [found] = queries.unreported_failures(metadata.session)
    assert (found.run_id, found.backfill_id) == (run.run_id, None)
    assert queries.tasks_of(metadata.session, found, ERROR_KEY) == [
        ("load", -1, "success", ""),
        ("other", -1, "failed", "KeyError: 1"),
    ]


def test_the_runs_of_a_cancelled_backfill_did_not_fail(metadata):
    metadata.add_dag(dag())
    cancelled_backfill_run(metadata, "sales", DAY)
    assert metadata.sql("SELECT state FROM dag_run") == [("failed",)]
    assert queries.unreported_failures(metadata.session) == []


def test_a_run_that_is_cleared_after_its_backfill_is_no_longer_part_of_it(metadata):
    metadata.add_dag(dag())
    backfill = new_backfill(metadata, "sales")
    run = metadata.add_run("sales", DAY, "running", run_type="backfill", backfill_id=backfill)
    assert [each.backfill_id for each in queries.unfinished_runs(metadata.session)] == [backfill]
    metadata.sql("UPDATE backfill SET completed_at = now()")
    metadata.set_run(run, "queued")
    assert [each.backfill_id for each in queries.unfinished_runs(metadata.session)] == [None]


def test_marking_a_run_failed_leaves_a_trace(metadata):
    from airflow.api_fastapi.core_api.routes.public.dag_run import patch_dag_run
    from airflow.api_fastapi.logging.decorators import action_logging
    from fastapi import Request

    async def body():
        return {"type": "http.request", "body": b'{"state":"failed"}'}

    metadata.add_dag(dag())
    marked = metadata.add_run("sales", DAY, "running")
    scope = {"type": "http", "method": "PATCH", "query_string": b"", "endpoint": patch_dag_run}
    scope["headers"] = [(b"content-type", b"application/json")]
    scope["path_params"] = {"dag_id": "sales", "dag_run_id": marked.run_id}
    asyncio.run(action_logging()(Request(scope, body), metadata.session, None))
    metadata.set_run(marked, "failed")
    fail(metadata, "sales", "2020-03-06", load="E")
    found = queries.unreported_failures(metadata.session)
    assert [queries.was_marked_failed(metadata.session, run) for run in found] == [True, False]


def test_deadlines_ours_airflows_own_and_those_of_release_0_1(metadata):
    callback = AsyncCallback(alert_if_late, kwargs={"allowed_seconds": 7200.0, "cron": "0 0 * * *"})
    metadata.add_dag(
        dag("ours", **alerts.dag_arguments(HOUR)),
        dag("old", deadline=DeadlineAlert(reference=QueuedUnlessBackfill(), interval=2 * HOUR, callback=callback)),
        dag("own", deadline=DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, 3 * HOUR, callback)),
        dag("none"),
    )
    now = datetime.now(UTC)
    for dag_id in ("ours", "old", "own", "none"):
        metadata.add_run(dag_id, DAY, "running")
    assert queries.deadlines(metadata.session, now + HOUR) == []
    assert [
        (run.dag_id, round((at - now) / HOUR), allowed)
        for run, at, allowed in queries.deadlines(metadata.session, now + 4 * HOUR)
    ] == [("ours", 1, HOUR), ("old", 2, 2 * HOUR), ("own", 3, None)]


def test_a_deadline_is_still_found_after_its_dag_was_parsed_again_or_edited(metadata):
    metadata.add_dag(dag(**alerts.dag_arguments(HOUR)))
    metadata.add_run("sales", DAY, "running")
    for options in ({}, {"description": "edited"}, {"description": "and again"}):
        metadata.add_dag(dag(**alerts.dag_arguments(HOUR), **options))
        assert len(queries.deadlines(metadata.session, datetime.now(UTC) + 2 * HOUR)) == 1


def test_overdue_dags_import_errors_and_tags(metadata):
    metadata.add_dag(dag(catchup=True, tags=["mine"]), dag("broken", catchup=True))
    break_import(metadata, {"broken.py": "KeyError: 1"})
    first = datetime(2020, 1, 1, tzinfo=UTC)
    assert queries.overdue_dags(metadata.session, datetime.now(UTC)) == [("sales", first, first)]
    assert queries.import_errors(metadata.session) == [("broken", "broken.py", "KeyError: 1")]
    assert queries.tagged(metadata.session, "mine") == {"sales"}
