"""What alerts say and when, and how deadlines fare in Airflow's database."""

import asyncio
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG, BaseOperator
from airflow.sdk.execution_time import comms, task_runner
from airflow.sdk.log import mask_secret

import stackkit
from stackkit.alerts import dag_arguments, deadline, failure
from stackkit.alerts.listener import ERROR_LENGTH, describe

DAY = datetime(2015, 3, 1, tzinfo=UTC)
RUN_ID = "manual__2015-03-01T00:00:00+00:00"
RUN_URL = "https://example.com/airflow/dags/orders/runs/manual__2015-03-01T00%3A00%3A00%2B00%3A00"


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://example.com/airflow/")
    for module in (failure, deadline):
        monkeypatch.setattr(module, "send", lambda subject, body: messages.append((subject, body)))
    return messages


@pytest.fixture
def server(monkeypatch):
    """Answers what a callback asks of the process that runs it."""
    known = SimpleNamespace(tasks={}, run="running")

    def answer(msg):
        if isinstance(msg, comms.GetTaskStates):
            return comms.TaskStatesResult(task_states={RUN_ID: known.tasks})
        return comms.DagRunStateResult(state=known.run)

    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", SimpleNamespace(send=answer), raising=False)
    return known


def failed_context(errors):
    with DAG("orders", **stackkit.daily()) as dag:
        for task_id in ("load", "step_1", "price"):
            BaseOperator(task_id=task_id)
    ti = SimpleNamespace(
        task_id="load",
        map_index=-1,
        xcom_pull=lambda task_ids, key, map_indexes: errors.get((task_ids, map_indexes)),
    )
    run = SimpleNamespace(logical_date=DAY, run_after=DAY + timedelta(days=9))
    return {"dag": dag, "run_id": RUN_ID, "dag_run": run, "ti": ti, "reason": "task_failure"}


def late(**changes):
    long_ago = (DAY + timedelta(days=9)).isoformat()
    run = {"dag_id": "orders", "dag_run_id": RUN_ID, "state": "running", "run_type": "manual"}
    run |= {"logical_date": DAY.isoformat(), "queued_at": long_ago, "run_after": long_ago}
    cron = changes.pop("cron", "0 0 * * *")
    asyncio.run(deadline.alert_if_late({"dag_run": run | changes}, allowed_seconds=0.2, cron=cron))


def test_one_alert_names_every_failed_task(sent, server):
    server.tasks = {"load": "failed", "step_1": "failed", "price_0": "success", "price_1": "failed"}
    failure.alert_failure(failed_context({("load", -1): "OSError: disk full", ("price", 1): "KeyError: 7"}))
    [(subject, body)] = sent
    assert subject == "orders failed for 2015-03-01 in load"
    assert f"Task: load\nError: OSError: disk full\nLog: {RUN_URL}/tasks/load\n" in body
    assert f"Task: price[1]\nError: KeyError: 7\nLog: {RUN_URL}/tasks/price/mapped/1\n" in body
    assert f"Task: step_1\nError: {failure.NO_ERROR}" in body


def test_a_thousand_failures_make_a_short_alert(sent, server):
    server.tasks = {f"price_{index}": "failed" for index in range(1000)}
    failure.alert_failure(failed_context({}))
    [(_, body)] = sent
    assert body.count("Task:") == failure.TASKS_SHOWN
    assert "1000 tasks failed" in body


def test_the_alert_goes_out_when_the_look_up_fails(sent, server):
    server.tasks = None
    failure.alert_failure(failed_context({}))
    assert [subject for subject, _ in sent] == ["orders failed for 2015-03-01 in load"]


def test_the_alert_goes_out_when_airflow_blames_no_task(sent, server):
    failure.alert_failure({"dag": failed_context({})["dag"], "run_id": RUN_ID, "reason": "timed_out"})
    [(_, body)] = sent
    assert "dagrun_timeout" in body
    assert RUN_URL in body


def test_a_secret_is_masked_even_where_the_error_is_cut():
    mask_secret("swordfish-swordfish")
    assert describe(OSError("bad password swordfish-swordfish\x00")) == "OSError: bad password ***"
    assert "sword" not in describe(OSError("x" * (ERROR_LENGTH - 20) + "swordfish-swordfish" + "x" * 99))


def test_an_empty_error_is_explained_by_its_cause():
    error = RuntimeError()
    error.__cause__ = ValueError("the host key changed")
    assert describe(error) == "RuntimeError: ValueError: the host key changed"


def test_a_late_run_names_the_task_it_is_at(sent, server):
    server.tasks = {"wait": "deferred", "load": None, "start": "success"}
    late()
    [(subject, body)] = sent
    assert subject == "orders missed its deadline for 2015-03-01"
    assert body.endswith(f"carries on.\n\nTask: wait (deferred)\nLog: {RUN_URL}/tasks/wait")


@pytest.mark.parametrize(
    ("changes", "day"),
    [
        ({"logical_date": "2015-02-28T15:00:00Z"}, "2015-03-01"),
        ({"logical_date": None}, "2015-03-09"),
        ({"cron": "0 * * * *"}, "2015-03-01 09:00"),
    ],
)
def test_a_late_run_is_named_by_its_business_day(changes, day, sent, server, monkeypatch):
    monkeypatch.setenv("STACK_TIMEZONE", "Asia/Tokyo")
    late(**changes)
    assert [subject for subject, _ in sent] == [f"orders missed its deadline for {day}"]


@pytest.mark.parametrize("changes", [{"state": "failed"}, {"state": "success"}, {"run_type": "backfill"}])
def test_ended_and_backfilled_runs_are_not_late(changes, sent, server):
    late(**changes)
    assert sent == []


@pytest.mark.parametrize(("state_by_then", "alerts"), [("success", 0), ("running", 1)])
def test_a_cleared_run_gets_its_full_time_again(state_by_then, alerts, sent, server):
    server.run = state_by_then
    late(queued_at=(datetime.now(UTC) + timedelta(seconds=0.3)).isoformat())
    assert len(sent) == alerts


@pytest.mark.parametrize("mistake", [6, "6h", timedelta(0)])
def test_a_deadline_must_be_a_positive_timedelta(mistake):
    with pytest.raises(ValueError, match="positive timedelta"):
        dag_arguments(mistake)


def test_the_deadline_can_be_switched_off():
    assert list(dag_arguments(None)) == ["on_failure_callback"]


@pytest.fixture
def session(airflow_db):
    from airflow.utils.session import create_session

    with create_session(scoped=False) as session:
        yield session


def store(dag_id, session):
    """Parse and store the DAG as the DAG processor does, and return it as the scheduler sees it."""
    from airflow.dag_processing.collection import update_dag_parsing_results_in_db
    from airflow.models.dagbundle import DagBundleModel
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.serialization.serialized_objects import LazyDeserializedDAG

    with DAG(dag_id, **stackkit.daily(deadline=timedelta(hours=2))) as dag:
        BaseOperator(task_id="load")
    dag.fileloc, dag.relative_fileloc = __file__, "test_alerts.py"
    session.merge(DagBundleModel(name="alerts"))
    session.flush()
    errors = {}
    parsed = [LazyDeserializedDAG.from_dag(dag)]
    update_dag_parsing_results_in_db("alerts", None, parsed, errors, None, set(), session=session)
    session.commit()
    assert not errors
    return SerializedDagModel.get(dag_id, session=session)


def queue_run(dag, run_type, session, run_after=DAY):
    from airflow.utils.state import DagRunState
    from airflow.utils.types import DagRunTriggeredByType

    run = dag.create_dagrun(
        run_id=f"{run_type}__a",
        logical_date=DAY,
        data_interval=(DAY, DAY + timedelta(days=1)),
        run_after=run_after,
        run_type=run_type,
        triggered_by=DagRunTriggeredByType.TEST,
        state=DagRunState.QUEUED,
        session=session,
    )
    session.commit()
    session.refresh(run)
    return run


def test_parsing_again_makes_no_new_version(session, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "0")
    first = store("alerts_stable", session)
    identity = (first.id, first.dag_hash)
    queue_run(first.dag, "manual", session)
    second = store("alerts_stable", session)
    assert (second.id, second.dag_hash) == identity


@pytest.mark.parametrize("run_type", ["scheduled", "manual"])
def test_an_old_day_has_its_time_from_being_queued(run_type, session):
    run = queue_run(store(f"alerts_{run_type}", session).dag, run_type, session)
    assert [row.deadline_time for row in run.deadlines] == [run.queued_at + timedelta(hours=2)]


def test_a_run_for_later_has_its_time_from_then(session):
    later = datetime.now(UTC) + timedelta(days=1)
    run = queue_run(store("alerts_later", session).dag, "manual", session, run_after=later)
    assert [row.deadline_time for row in run.deadlines] == [later + timedelta(hours=2)]


def test_a_backfill_has_no_deadlines(session):
    assert queue_run(store("alerts_backfill", session).dag, "backfill", session).deadlines == []


def test_a_run_with_a_pending_deadline_can_be_cleared(session):
    from airflow.models.taskinstance import clear_task_instances

    run = queue_run(store("alerts_cleared", session).dag, "manual", session)
    run.set_state("failed")
    clear_task_instances(run.get_task_instances(session=session), session)
    assert (run.state, len(run.deadlines)) == ("queued", 1)


def test_db_clean_keeps_a_pending_deadline(session):
    from airflow.utils.db_cleanup import run_cleanup

    run = queue_run(store("alerts_cleaned", session).dag, "manual", session)
    run_cleanup(
        clean_before_timestamp=datetime.now(UTC),
        table_names=["callback", "deadline", "dag_version"],
        confirm=False,
        skip_archive=True,
        error_on_cleanup_failure=True,
        session=session,
    )
    session.expire_all()
    [pending] = run.deadlines
    pending.handle_miss(session)
    assert pending.callback.data["kwargs"]["context"]["dag_run"]["dag_id"] == "alerts_cleaned"
    session.rollback()
