"""The executor between Airflow's own scheduler and a real Redis. The test plays the worker."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import redis
from airflow.executors.executor_utils import ExecutorName
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

from stackops.airflow_compat.executor import watching_work
from stackops.alerts import health
from stackops.celery import broker, roster
from stackops.celery.executor import StackCeleryExecutor
from stackops.celery.lost import LostTasks
from support.containers import container, image
from support.waiting import wait_until


def answers(server):
    try:
        return server.ping()
    except redis.ConnectionError:
        return False


@pytest.fixture(scope="module")
def redis_url(postgres):
    with container(image("redis"), "redis-server", "--protected-mode", "no", ports=[6379]) as server:
        url = f"redis://127.0.0.1:{server.port(6379)}/0"
        wait_until(lambda: answers(redis.Redis.from_url(url)), "Redis")
        yield url


class Cluster:
    """One running DAG, whose task `load` is scheduled."""

    def __init__(self, metadata, url):
        self.metadata, self.redis = metadata, redis.Redis.from_url(url)
        self.redis.flushall()
        with DAG("etl") as dag:
            BashOperator.partial(task_id="load", retries=1).expand(bash_command=["true", "false"])
        metadata.add_dag(dag)
        self.run = metadata.add_run("etl", None, "running", run_type="manual")
        metadata.set_task(self.run, "load", "scheduled", 1, try_number=1)
        self.executor = StackCeleryExecutor()
        self.executor.name = ExecutorName(f"{StackCeleryExecutor.__module__}.StackCeleryExecutor", "CeleryExecutor")
        self.scheduler = SchedulerJobRunner(job := Job(), executors=[self.executor])
        metadata.session.add(job)
        metadata.session.commit()
        self.executor.job_id = job.id
        self.lost = LostTasks(self.executor, self.redis)

    def queue(self):
        self.metadata.session.expire_all()
        self.scheduler._critical_section_enqueue_task_instances(session=self.metadata.session)
        self.metadata.session.commit()

    def round(self):
        self.queue()
        self.executor.heartbeat()
        self.scheduler._process_executor_events(self.executor, self.metadata.session)
        self.metadata.session.commit()

    def check_twice(self):
        self.lost.check()
        self.lost.check()

    def take_message(self):
        return json.loads(self.redis.rpop("default"))["headers"]["id"]

    def start(self, silent_seconds):
        last = datetime.now(UTC) - timedelta(seconds=silent_seconds)
        self.metadata.set_task(self.run, "load", "running", 1, last_heartbeat_at=last, hostname="worker-1")

    @property
    def task(self):
        return self.metadata.task(self.run, "load", 1)


@pytest.fixture
def cluster(metadata, redis_url, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CELERY__BROKER_URL", redis_url)
    monkeypatch.setenv("AIRFLOW__CELERY__RESULT_BACKEND", redis_url)
    monkeypatch.setenv("AIRFLOW__CELERY__SYNC_PARALLELISM", "1")
    monkeypatch.setenv("AIRFLOW__CELERY__OPERATION_TIMEOUT", "20")
    monkeypatch.setenv("AIRFLOW__API_AUTH__JWT_SECRET", "s" * 64)
    return Cluster(metadata, redis_url)


def test_a_task_that_waits_for_a_slot_or_a_living_worker_is_left_alone(cluster):
    cluster.queue()
    cluster.check_twice()  # Not sent yet.
    cluster.round()
    cluster.check_twice()  # In Redis.
    cluster.redis.set(broker.held_key(cluster.take_message()), "")
    cluster.check_twice()  # With a worker.
    assert cluster.task.state == "queued"
    cluster.start(silent_seconds=600)
    cluster.check_twice()
    cluster.round()
    assert (cluster.task.state, len(cluster.executor.running), cluster.redis.llen("default")) == ("running", 1, 0)


def test_a_lost_message_is_sent_again_as_the_same_try(cluster):
    cluster.round()
    cluster.take_message()
    cluster.lost.check()
    assert cluster.task.state == "queued"
    cluster.lost.check()
    assert cluster.task.state == "scheduled"
    cluster.round()
    assert (cluster.task.state, cluster.task.try_number) == ("queued", 1)
    assert cluster.take_message() == cluster.task.external_executor_id


def test_a_task_that_redis_refuses_is_sent_later_and_does_not_fail(cluster):
    cluster.redis.set("default", "Not a list, so no message can be added.")
    cluster.round()
    assert cluster.task.state == "queued"
    cluster.redis.delete("default")
    cluster.check_twice()
    cluster.round()
    assert (cluster.take_message(), cluster.task.try_number) == (cluster.task.external_executor_id, 1)


def test_the_task_of_a_dead_worker_is_retried(cluster):
    cluster.round()
    cluster.take_message()
    cluster.start(silent_seconds=1)
    cluster.check_twice()
    assert not cluster.executor.event_buffer
    cluster.start(silent_seconds=60)
    cluster.check_twice()
    assert cluster.executor.event_buffer
    cluster.round()
    assert (cluster.task.state, cluster.executor.running) == ("up_for_retry", set())
    assert cluster.executor.sent_tasks() == {}


def test_a_lost_result_does_not_hold_its_slot(cluster):
    cluster.round()
    cluster.take_message()
    cluster.metadata.set_task(cluster.run, "load", "success", 1)
    assert len(cluster.executor.running) == 1
    cluster.check_twice()
    assert not cluster.executor.running


def test_the_scheduler_is_woken_by_an_end_or_a_new_run_and_not_by_a_start(cluster):
    cluster.round()
    with watching_work() as summarise:
        queued = summarise()
        cluster.start(silent_seconds=0)
        assert summarise() == queued
        cluster.metadata.set_task(cluster.run, "load", "success", 1)
        assert (ended := summarise()) != queued
        cluster.metadata.add_run("etl", None, "queued", run_type="manual")
        assert summarise() != ended


@pytest.mark.parametrize(("slots", "is_news"), [(2, True), (3, False)])  # The run has two tasks.
def test_celerys_word_of_a_success_wakes_the_scheduler_only_if_no_slot_was_free(cluster, slots, is_news):
    cluster.executor.parallelism = cluster.scheduler._parallelism = slots
    cluster.executor.start()
    cluster.scheduler._do_scheduling(cluster.metadata.session)
    assert cluster.executor.has_news()  # It has the task to send.
    cluster.executor.heartbeat()
    assert not cluster.executor.has_news()

    cluster.executor.celery_app.backend.mark_as_done(cluster.take_message(), None)

    assert cluster.executor.has_news() == is_news


def test_a_result_that_came_during_the_wait_is_taken_before_the_scheduler_decides(cluster, monkeypatch):
    cluster.round()
    cluster.executor.start()
    cluster.executor.celery_app.backend.mark_as_done(cluster.take_message(), None)
    cluster.metadata.set_task(cluster.run, "load", "up_for_reschedule", 1)
    monkeypatch.setattr(cluster.executor, "wait_for_work", cluster.executor.sync)

    cluster.scheduler._do_scheduling(cluster.metadata.session)

    assert not cluster.executor.event_buffer
    assert (cluster.task.state, cluster.task.try_number) == ("queued", 1)


def test_the_scheduler_waits_once_in_each_loop_and_before_it_decides(cluster, monkeypatch):
    states = []
    monkeypatch.setattr(cluster.executor, "wait_for_work", lambda: states.append(cluster.task.state))
    for _ in range(2):
        cluster.executor.start()
    cluster.scheduler.num_runs = 2

    cluster.scheduler._run_scheduler_loop()

    assert states == ["scheduled", "queued"]


def test_the_keeper_hears_of_a_worker_that_died_and_not_of_one_that_was_stopped(cluster, tmp_path, monkeypatch):
    def alerted():
        cluster.executor._next_roll_call = 0
        cluster.executor.heartbeat()
        return [alert.subject for alert in health.unhealthy(0) if alert.key.startswith("worker/")]

    monkeypatch.setattr(health, "MARKS", tmp_path)
    died, stopped = (roster.OwnEntry(cluster.redis, roster.Worker(name, [name], True)) for name in ("a1", "b2"))
    for entry in (died, stopped):
        entry.renew()
    stopped.leave()
    stopped.renew()  # It still finishes its tasks.
    assert alerted() == []
    monkeypatch.setattr(roster, "SILENT_AFTER", 0)
    assert alerted() == ["The remote worker a1 has died or is cut off"]

    roster.OwnEntry(cluster.redis, roster.Worker("a1", ["a1"], True)).renew()  # Docker started it again.
    monkeypatch.setattr(roster, "SILENT_AFTER", 60)
    assert alerted() == []
    assert [each.joined for each in roster.read(cluster.redis) if each.name == "a1"] == [died.worker.joined]
    monkeypatch.setattr(roster, "FORGOTTEN_AFTER", 0)
    assert alerted() == roster.read(cluster.redis) == []
