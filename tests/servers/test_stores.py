"""The same source on SFTP, on S3 and in a folder."""

import asyncio
import gzip
import io
import os
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowFailException

from stackkit.intake.reading import RefusedFile
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Denied, Unreachable
from support.intake import (
    DAY,
    NAME,
    ORDERS,
    Task,
    amounts,
    changes,
    checksum_file,
    create_orders,
    load_day,
    orders_file,
    outcomes,
)

pytestmark = pytest.mark.servers
FILE = orders_file(1, 2, 3)


@pytest.fixture(autouse=True)
def orders(warehouse, monkeypatch):
    create_orders(warehouse)
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "0")
    monkeypatch.setenv("INTAKE_LONG_PAST", "1e10")


@pytest.fixture(params=["sftp", "s3", "folder"])
def place(request, tmp_path):
    """`put` and `remove` are the partner's, and go around our own code."""
    if request.param == "sftp":
        server = request.getfixturevalue("sftp_server")
        root, put, remove = "/sales", server.put, server.remove
    elif request.param == "s3":
        server = request.getfixturevalue("s3_server")
        root = f"s3://{server.bucket}/in"
        put, remove = lambda name, content: server.put(f"in/{name}", content), lambda name: server.remove(f"in/{name}")
    else:
        root = f"file://{tmp_path}"
        put, remove = (
            lambda name, content: (tmp_path / name).write_bytes(content),
            lambda name: (tmp_path / name).unlink(),
        )

    def source(name="orders_%Y-%m-%d.csv", **fields):
        return replace(ORDERS, path=f"{root}/{name}", **fields)

    return SimpleNamespace(root=root, put=put, remove=remove, source=source)


def test_a_file_is_awaited_loaded_corrected_protected_and_kept(place, warehouse):
    source = place.source()
    task = Task(source=source)
    trigger = task.defer()
    place.put(f"{NAME}.part", FILE)
    place.put(NAME, FILE)
    assert task.resume(trigger) == f"{place.root}/{NAME}"
    assert load_day(DAY, source) == 3
    assert changes(source) == []

    place.put(NAME, orders_file(1, 2, 4))  # Of the same size, and most likely in the same second.
    assert len(changes(source)) == 1
    load_day(DAY, source)

    place.put(NAME, orders_file(1))
    assert changes(source) == []
    assert outcomes(warehouse) == ["loaded", "changed", "loaded", "broken_resend"]

    place.remove(NAME)
    place.put(f"{NAME}.gz", packed := gzip.compress(orders_file(5)))
    place.put(f"{NAME}.gz.sha256", checksum_file(packed))
    assert len(changes(source)) == 1
    place.remove(f"{NAME}.gz")
    load_day(DAY, source)
    assert amounts(warehouse) == [5]


def test_the_newest_of_time_stamped_files_wins(place, warehouse):
    source = place.source("orders_%Y%m%d_*", several="newest")
    place.put("orders_20120301_093000.csv", orders_file(9))
    place.put("orders_20120301_080000.csv", orders_file(8))
    place.put("orders_20120301_100000.csv.part", orders_file(0))
    place.put("orders_20120302_110000.csv", orders_file(0))
    load_day(DAY, source)
    assert amounts(warehouse) == [9]

    place.put("orders_20120301_100000.csv.gz", gzip.compress(orders_file(10)))
    assert len(changes(source)) == 1
    load_day(DAY, source)
    assert amounts(warehouse) == [10]


@pytest.mark.parametrize("complete_when", [2, "orders_%Y%m%d_done"])
def test_files_that_belong_together_load_once_all_are_there(place, warehouse, complete_when):
    source = place.source("orders_%Y%m%d_*", several="all", complete_when=complete_when)
    place.put("orders_20120301_north.csv", orders_file(1, 2))
    task = Task(source=source)
    trigger = task.defer()
    assert trigger.seen["state"] == "incomplete"

    place.put("orders_20120301_south.csv", orders_file(3))
    if complete_when != 2:
        place.put("orders_20120301_done", b"")
    task.resume(trigger)
    assert load_day(DAY, source) == 3

    place.put("orders_20120301_south.csv", orders_file(30))
    assert len(changes(source)) == 1
    load_day(DAY, source)
    assert amounts(warehouse) == [1, 2, 30]


@pytest.fixture
def in_folder(tmp_path):
    def source(**fields):
        return replace(ORDERS, path=f"file://{tmp_path}/%Y%m%d_*.csv", several="all", **fields)

    (tmp_path / "20120301_a.csv").write_bytes(orders_file(1, 2))
    (tmp_path / "20120301_b.csv").write_bytes(orders_file(3))
    return source


def test_a_set_may_be_complete_after_a_quiet_time(in_folder, tmp_path):
    task = Task(source=in_folder(complete_when=timedelta(hours=1)))
    trigger = task.defer()
    assert trigger.seen["state"] == "growing"

    for file in tmp_path.iterdir():
        os.utime(file, (1_330_000_000,) * 2)
    assert task.resume(trigger).endswith("/20120301_*.csv")


def test_a_set_that_loses_a_file_or_has_one_twice_is_refused(in_folder, tmp_path, warehouse):
    source = in_folder(complete_when=1)
    load_day(DAY, source)

    (tmp_path / "20120301_c.csv").write_bytes(orders_file(3))
    with pytest.raises(RefusedFile, match="would count twice"):
        load_day(DAY, source)

    for name in "bc":
        (tmp_path / f"20120301_{name}.csv").unlink()
    with pytest.raises(RefusedFile, match="matches 1 files, where 2 were loaded"):
        load_day(DAY, source)
    assert amounts(warehouse) == [1, 2, 3]


def test_one_file_of_a_set_sent_again_alone_is_reported(in_folder, tmp_path, warehouse):
    source = in_folder(complete_when=2)
    load_day(DAY, source)
    (tmp_path / "20120301_a.csv").unlink()
    assert changes(source) == []
    assert outcomes(warehouse) == ["loaded"]

    (tmp_path / "20120301_b.csv").write_bytes(orders_file(30))

    assert changes(source) == changes(source) == []
    assert outcomes(warehouse) == ["loaded", "incomplete"]


def test_an_upload_makes_its_folders_and_replaces_the_file(place):
    source = place.source("%Y/%m/%d.csv")

    async def upload(content):
        async with open_store(place.root, source.location.conn_id) as store:
            await store.write(f"{place.root}/2012/03/01.csv", io.BytesIO(content))
            return set(await store.names(f"{place.root}/2012/03")) - {".", ".."}

    for content in (orders_file(9), FILE):
        assert asyncio.run(upload(content)) == {"01.csv"}
    assert load_day(DAY, source) == 3


def test_a_folder_that_is_not_mounted_does_not_pass_for_an_empty_one(tmp_path):
    with pytest.raises(Unreachable, match="see that it is mounted"):
        Task(source=replace(ORDERS, path=f"file://{tmp_path}/share/%Y%m%d.csv", optional=True)).start()


@pytest.fixture
def on_s3(s3_server):
    s3_server.put(NAME, FILE)
    return replace(ORDERS, path=f"s3://{s3_server.bucket}/orders_%Y-%m-%d.csv")


def test_a_wrong_key_or_bucket_on_s3_does_not_pass_for_a_missing_file(s3_server, on_s3, monkeypatch):
    with pytest.raises(AirflowFailException, match="has no bucket 'other'"):
        Task(source=replace(on_s3, path="s3://other/%Y%m%d.csv", optional=True)).start()

    monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", s3_server.connection(password="wrong-secret"))
    with pytest.raises(Unreachable, match="refused the login") as refusal:
        Task(source=replace(on_s3, optional=True)).start()
    assert "wrong-secret" not in str(refusal.value)


def test_s3_takes_server_and_keys_from_the_connection_alone(s3_server, on_s3, monkeypatch):
    # Were any of these heeded, the test's own server would refuse.
    monkeypatch.setenv("AWS_PROFILE", "no-such-profile")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{s3_server.url}/elsewhere")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "not-ours")
    assert load_day(DAY, on_s3) == 3

    # And these would work, though the connection has none.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3_server.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3_server.secret_key)
    monkeypatch.setenv("AIRFLOW_CONN_AWS_DEFAULT", s3_server.connection(login=None, password=None))
    with pytest.raises(Denied, match="access key as login"):
        load_day(DAY, on_s3)


def test_a_hung_s3_server_ends_the_look(s3_server, on_s3, monkeypatch):
    load_day(DAY, on_s3)
    monkeypatch.setenv("INTAKE_LOOK_TIMEOUT", "0.5")

    with s3_server.paused(), pytest.raises(Unreachable):
        load_day(DAY, on_s3)
