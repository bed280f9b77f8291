"""The coordinator's use of Airflow's supervisor."""

import inspect
import os
import signal
import time
import uuid
from unittest.mock import Mock

import pytest
from airflow.sdk.execution_time import supervisor
from airflow.sdk.execution_time.coordinator import _PythonCoordinator
from airflow.sdk.execution_time.supervisor import ActivitySubprocess

from stackops.airflow_compat.coordinator import PromptCoordinator

pytestmark = pytest.mark.skipif(not hasattr(os, "pidfd_open"), reason="Only Linux has pidfd.")


def test_the_end_of_a_process_that_outlives_its_sockets_wakes_the_supervisor(monkeypatch):
    may_end, release = os.pipe()
    watched_last = set()

    def close_sockets_and_linger():
        os.closerange(0, may_end)
        os.closerange(may_end + 1, 4096)
        os.read(may_end, 1)
        os._exit(7)

    service = ActivitySubprocess._service_subprocess

    def end_it_once_the_sockets_are_closed(process, **options):
        if not process._open_sockets:
            watched_last.add(len(process.selector.get_map()))
            os.write(release, b"!")
        return service(process, **options)

    monkeypatch.setattr(ActivitySubprocess, "_service_subprocess", end_it_once_the_sockets_are_closed)
    monkeypatch.setattr(ActivitySubprocess, "_on_child_started", Mock())
    result = PromptCoordinator().execute_task(
        what=Mock(id=uuid.uuid4()),
        dag_rel_path="any.py",
        bundle_info=Mock(),
        client=Mock(),
        subprocess_logs_to_stdout=False,
        target=close_sockets_and_linger,
    )
    assert (result.exit_code, result.final_state) == (7, "failed")
    assert watched_last == {1}


def test_a_task_is_started_and_shielded_from_signals_as_by_airflows_own_coordinator(monkeypatch):
    parameters = inspect.signature(_PythonCoordinator.execute_task).parameters.values()
    task = {each.name: each.name for each in parameters if each.kind is each.KEYWORD_ONLY}

    def watch(coordinator):
        seen = []

        def note(*_, **arguments):
            handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)]
            seen.append((arguments, [getattr(handler, "__qualname__", handler) for handler in handlers]))
            return Mock(pid=os.getpid(), wait=note)

        monkeypatch.setattr(ActivitySubprocess, "start", note)
        coordinator.execute_task(**task)
        note()
        return seen

    started, _waited, _afterwards = ours = watch(PromptCoordinator())
    assert ours == watch(_PythonCoordinator())
    assert started[0]["what"] == "what"


def test_a_short_task_sends_no_heartbeat_and_a_longer_one_does(monkeypatch):
    def heartbeats(interval):
        def say_something():
            print("A line wakes the supervisor.", flush=True)
            os.read(may_end, 1)

        def beat_and_end(process):
            beat(process)
            os.write(release, b"!")

        may_end, release = os.pipe()
        monkeypatch.setattr(supervisor, "MIN_HEARTBEAT_INTERVAL", interval)
        monkeypatch.setattr(ActivitySubprocess, "_send_heartbeat_if_needed", beat_and_end)
        task = {"dag_rel_path": "any.py", "bundle_info": Mock(), "subprocess_logs_to_stdout": False}
        PromptCoordinator().execute_task(
            what=Mock(id=uuid.uuid4()), client=(api := Mock()), target=say_something, **task
        )
        return api.task_instances.heartbeat.called

    beat = ActivitySubprocess._send_heartbeat_if_needed
    monkeypatch.setattr(ActivitySubprocess, "_on_child_started", Mock())
    assert not heartbeats(interval=time.monotonic() / 2)  # The clock began with the machine.
    assert heartbeats(interval=0)
