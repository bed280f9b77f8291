"""The sensor and its trigger against real OpenSSH, with each way in which the stock sensor goes wrong."""

import asyncio
import gzip
import json
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pkgutil import resolve_name

import pytest
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
)

from stackkit.intake.location import ExpectedFile
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Unreachable
from stackkit.intake.waiting import FilePoller
from support import intake
from support.intake import OLD, ORDERS, checksum_file, orders_file, outcomes
from support.sftp import new_key

SATURDAY = date(2012, 3, 3)
YESTERDAY = (datetime.now(UTC) - timedelta(days=1)).date()
NAME = f"orders_{YESTERDAY}.csv"
PATH = f"/sales/{NAME}"
FILE = orders_file(1, 2, 3)


Task = partial(intake.Task, day=YESTERDAY)


@pytest.fixture(autouse=True)
def yesterday_is_recent(monkeypatch, warehouse):
    monkeypatch.setenv("INTAKE_LONG_PAST", str(3 * 86400))  # Also if midnight passes during the tests.


def look(poller=None):
    return asyncio.run((poller or FilePoller(ExpectedFile(PATH, "sftp_default"))).look())


def test_a_file_at_rest_passes_without_deferring_and_its_name_is_returned(sftp_server):
    sftp_server.put(f"{NAME}.gz", gzip.compress(FILE), age=OLD)

    assert Task().start() == f"{PATH}.gz"


def test_a_file_that_comes_later_ends_the_deferral_and_its_name_is_returned(sftp_server):
    task = Task()
    trigger = task.defer()
    sftp_server.put(NAME, FILE, age=OLD)

    assert task.resume(trigger) == PATH


def test_directories_and_temporary_names_are_not_the_file(sftp_server):
    for name in (f"{NAME}.part", f"{NAME}.filepart", f".{NAME}"):
        sftp_server.put(name, FILE, age=OLD)
    with sftp_server.client() as client:
        client.mkdir(PATH)

    assert look().state == "missing"
    assert look(FilePoller(ExpectedFile("/sales/*", "sftp_default"))).state == "missing"
    assert look(FilePoller(ExpectedFile("/no_such_folder/file.csv", "sftp_default"))).state == "missing"


@pytest.mark.parametrize("so_far", [b"", FILE[:15]])
def test_an_upload_in_progress_is_waited_for_even_on_an_old_day(sftp_server, monkeypatch, so_far):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "600")
    name = f"orders_{SATURDAY}.csv"
    sftp_server.put(name, so_far)
    task = Task(day=SATURDAY)

    trigger = task.defer()
    assert trigger.seen["state"] == "growing"

    sftp_server.put(name, FILE, age=OLD)
    assert task.resume(trigger) == f"/sales/{name}"


def test_a_file_dated_in_the_future_passes_once_it_is_seen_to_rest(sftp_server, monkeypatch):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "0.2")
    sftp_server.put(NAME, FILE, age=-OLD)

    assert look().state == "growing"
    assert Task().start() == PATH


def test_a_stalled_upload_is_waited_for_until_it_matches_its_checksum(sftp_server):
    sftp_server.put(NAME, FILE[:18], age=OLD)
    sftp_server.put(f"{NAME}.sha256", checksum_file(FILE).upper(), age=OLD)
    task = Task()

    trigger = task.defer()
    assert "does not match" in trigger.seen["detail"]

    sftp_server.put(NAME, FILE, age=OLD)
    assert task.resume(trigger) == PATH


def test_a_checksum_file_without_a_checksum_is_named(sftp_server):
    sftp_server.put(NAME, FILE, age=OLD)
    sftp_server.put(f"{NAME}.sha256", b"", age=OLD)

    assert f"{PATH}.sha256 holds no SHA-256" in Task().defer().seen["detail"]


def test_a_day_long_past_fails_at_once_with_its_path(sftp_server, warehouse):
    with pytest.raises(AirflowFailException, match=r"no file /sales/orders_2012-03-03\.csv"):
        Task(day=SATURDAY).start()

    assert outcomes(warehouse) == ["missing"]


def test_a_closed_day_is_skipped_unless_it_has_a_file(sftp_server, warehouse, monkeypatch):
    monkeypatch.setenv("ORDERS_CLOSED_DAYS", "Sat")
    with pytest.raises(AirflowSkipException, match="closed day"):
        Task(day=SATURDAY).start()

    path = sftp_server.put(f"orders_{SATURDAY}.csv", FILE, age=OLD)
    assert Task(day=SATURDAY).start() == path


def test_an_optional_source_is_skipped_at_once(sftp_server, warehouse):
    with pytest.raises(AirflowSkipException, match="optional"):
        Task(source=replace(ORDERS, optional=True)).start()


def test_a_retry_keeps_the_clock_and_a_clear_restarts_it(sftp_server):
    task = Task()
    deadline = task.defer().deadline

    assert task.defer().deadline == deadline

    task.context["ti"].max_tries += 1
    assert task.defer().deadline > deadline


def test_the_wait_ends_for_good_at_the_deadline(sftp_server, warehouse):
    task = Task()
    trigger = task.defer()
    trigger.deadline = time.time() + 0.2
    with pytest.raises(AirflowSensorTimeout, match=f"no file {PATH}"):
        task.resume(trigger)

    task.context["task_state_store"]["clock"]["began"] -= task.sensor.timeout
    with pytest.raises(AirflowSensorTimeout):
        task.start()


def test_a_hung_server_ends_the_look_before_and_after_deferring(sftp_server, monkeypatch):
    task = Task()
    trigger = task.defer()
    monkeypatch.setenv("INTAKE_LOOK_TIMEOUT", "0.2")

    with sftp_server.paused():
        with pytest.raises(Unreachable, match="did not answer within"):
            task.start()
        with pytest.raises(Unreachable, match="did not answer within"):
            task.resume(trigger)


def test_a_server_that_hangs_after_the_login_ends_the_download(sftp_server, monkeypatch):
    monkeypatch.setenv("INTAKE_LOOK_TIMEOUT", "2")
    sftp_server.put(NAME, FILE, age=OLD)

    async def download(hang):
        async with open_store("/", "sftp_default") as store:
            hang.enter_context(sftp_server.paused())
            await anext(store.read(PATH))

    with ExitStack() as hang, pytest.raises(Unreachable, match=f"did not answer .* at {PATH}"):
        asyncio.run(download(hang))


@pytest.mark.parametrize(("refusals", "survives"), [(2, True), (3, False)])
def test_the_trigger_outlasts_two_refused_connections(sftp_server, monkeypatch, refusals, survives):
    task = Task()
    trigger = task.defer()
    sftp_server.put(NAME, FILE, age=OLD)
    with sftp_server.stopped():
        refused = look()
    assert refused.state == "unreachable"
    # Replaying the real refusal makes their number exact.
    statuses, real_look = [refused] * refusals, FilePoller.look

    async def look_after_refusals(self):
        return statuses.pop() if statuses else await real_look(self)

    monkeypatch.setattr(FilePoller, "look", look_after_refusals)

    if survives:
        assert task.resume(trigger) == PATH
    else:
        with pytest.raises(Unreachable):
            task.resume(trigger)


@pytest.mark.parametrize(
    ("extras", "message"),
    [
        ({"host_key": new_key()[1]}, "host key that is not the pinned one"),
        ({"private_key": "not a key"}, "private key .* cannot be read"),
    ],
    ids=["host key", "unreadable key"],
)
def test_wrong_credentials_are_named_and_not_retried(sftp_server, monkeypatch, extras, message):
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", sftp_server.connection(**extras))

    with pytest.raises(AirflowFailException, match=message):
        Task().start()


def test_a_wrong_password_is_named_but_not_shown(sftp_server, monkeypatch):
    connection = json.loads(sftp_server.connection(private_key="")) | {"password": "open sesame"}
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", json.dumps(connection))

    status = look()

    assert status.state == "unreachable"
    assert "password" in status.detail
    assert "sesame" not in status.detail


def test_the_trigger_uses_the_sources_connection(sftp_server):
    assert Task(source=replace(ORDERS, sftp_conn_id="sftp_default_test")).defer().sftp_conn_id == "sftp_default_test"


@pytest.mark.parametrize("state", ["missing", "growing", "mismatch"])
def test_a_sensor_that_release_0_1_deferred_resumes(sftp_server, state):
    stored = {
        "sftp_conn_id": "sftp_default",
        "path": PATH,
        "wait_while": ["growing", "mismatch", "missing"],
        "deadline": time.time() + 60,
        "interval": 0.05,
        "seen": {"state": state, "detail": "As it was then."},
    }
    sftp_server.put(NAME, FILE, age=OLD)
    sftp_server.put(f"{NAME}.sha256", checksum_file(FILE), age=OLD)

    assert Task().resume(resolve_name("stackkit.intake.waiting.FileTrigger")(**stored)) == PATH


def test_an_event_of_release_0_1_ends_the_wait():
    task = Task()

    assert task.sensor.execute_complete(task.context, {"state": "ready", "detail": PATH, "timed_out": False}) == PATH
