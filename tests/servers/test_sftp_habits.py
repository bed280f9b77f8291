"""Partners' servers that behave otherwise than our stand-in. OpenSSH plays them where it can."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from airflow.sdk.exceptions import AirflowFailException

from stackkit.intake import ledger, versions
from stackkit.intake.fetch import fetch
from stackkit.intake.reading import RefusedFile
from stackkit.intake.stores import open_store
from stackkit.intake.stores.base import Denied, Unreachable
from stackkit.intake.stores.sftp import SftpStore
from stackkit.intake.watch import SourceWatcher
from stackops.secrets import endpoints
from stackops.secrets.vault import Vault
from support.containers import docker
from support.intake import (
    DAY,
    NAME,
    OLD,
    ORDERS,
    Task,
    amounts,
    changes,
    checksum_file,
    create_orders,
    kept,
    load_day,
    orders_file,
    period_of,
    query,
)
from support.isolation import ROOT
from support.quirky_sftp import quirky_server
from support.sftp import new_key, running_server
from support.waiting import wait_until

FILE = orders_file(1, 2, 3)


@pytest.fixture(autouse=True)
def orders(warehouse):
    create_orders(warehouse)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with quirky_server(tmp_path, monkeypatch) as habits:
        yield habits


@pytest.mark.parametrize("with_checksum", [False, True])
def test_f2_a_file_that_the_server_removes_after_the_download_loads_and_loads_again(server, warehouse, with_checksum):
    server.removes_downloads = True
    server.put(NAME, FILE)
    if with_checksum:
        server.put(f"{NAME}.sha256", checksum_file(FILE))

    for _ in range(2):
        assert Task().start() == f"/sales/{NAME}"
        assert load_day(DAY) == 3
        assert server.names() == []


def test_f2_a_correction_that_the_keeper_downloaded_is_loaded_from_its_copy(server, warehouse):
    server.removes_downloads = True
    server.put(NAME, FILE)
    load_day(DAY)
    server.put(NAME, orders_file(7, 8))

    assert len(changes()) == 1
    assert server.names() == []
    load_day(DAY)

    assert amounts(warehouse) == [7, 8]
    assert changes() == []


def test_f2_a_file_is_kept_though_the_server_goes_away_straight_after_the_download(server, monkeypatch):
    server.removes_downloads = True
    server.put(NAME, FILE)
    real_stat = SftpStore.stat

    async def stat(self, path):
        if not server.names():
            raise Unreachable("Gone.")
        return await real_stat(self, path)

    with monkeypatch.context() as patch, pytest.raises(Unreachable):
        patch.setattr(SftpStore, "stat", stat)
        load_day(DAY)

    assert load_day(DAY) == 3


def test_f2_a_file_that_was_fetched_by_a_task_that_then_died_is_news(server):
    server.removes_downloads = True
    server.put(NAME, FILE)
    with ledger.connect("warehouse") as db:
        fetch(db, ORDERS.location.expected(period_of(DAY)))

    assert len(changes()) == 1


def test_f2_the_files_of_a_set_that_were_read_are_kept_though_a_later_one_fails(server, monkeypatch):
    source = replace(ORDERS, path="/sales/orders_%Y%m%d_*.csv", several="all", complete_when=3)
    server.removes_downloads = True
    for number in range(3):
        server.put(f"orders_20120301_{number}.csv", orders_file(number))
    real_read = SftpStore.read

    def read(self, path):
        (server.folder / "orders_20120301_2.csv").unlink(missing_ok=True)
        return real_read(self, path)

    monkeypatch.setattr(SftpStore, "read", read)
    with pytest.raises(RefusedFile, match="Only 2 of 3"):
        load_day(DAY, source)

    with ledger.connect("warehouse") as db, versions.copies(db, kept()[0]) as copies:
        assert [copy.read_bytes() for copy in copies] == [orders_file(0), orders_file(1)]


def test_f2_an_older_file_does_not_win_once_the_newest_has_been_downloaded(server, warehouse):
    source = replace(ORDERS, path="/sales/orders_%Y%m%d_*.csv", several="newest")
    server.removes_downloads = True
    server.put("orders_20120301_0800.csv", orders_file(8))
    server.put("orders_20120301_0900.csv", orders_file(9))
    load_day(DAY, source)

    assert changes(source) == []
    load_day(DAY, source)
    assert amounts(warehouse) == [9]


def test_f3_a_correction_is_found_in_a_folder_that_cannot_be_listed(sftp_server):
    source = replace(ORDERS, path="/sales/%Y-%m-%d/orders.csv")
    with sftp_server.client() as client:
        client.mkdir(f"/sales/{DAY}", 0o300)
        with pytest.raises(PermissionError):
            client.listdir(f"/sales/{DAY}")
    sftp_server.put(f"{DAY}/orders.csv", FILE, age=OLD)
    load_day(DAY, source)

    sftp_server.put(f"{DAY}/orders.csv", orders_file(9), age=OLD)

    assert len(changes(source)) == 1


def test_f3_a_correction_is_found_on_a_server_that_ignores_case(server):
    source = replace(ORDERS, path="/sales/ORDERS_%Y-%m-%d.CSV")
    server.ignores_case = True
    server.put(NAME, FILE)
    load_day(DAY, source)

    server.put(NAME, orders_file(9))

    assert len(changes(source)) == 1


def test_f3_a_slow_server_shortens_the_round_instead_of_failing_it(server, monkeypatch):
    monkeypatch.setenv("INTAKE_LOOK_TIMEOUT", "2")
    server.delay = 0.2
    days = [ORDERS.location.expected(period_of(DAY - timedelta(number))) for number in range(300)]

    with ledger.connect("warehouse") as db:
        result = SourceWatcher("orders").look(db, days[:1], days[1:])

    assert result.error is None
    assert 2 <= len(result.settled) < 10


@pytest.mark.parametrize("date", [None, 1_000_000_000], ids=["no date", "dated when closed"])
def test_f4_half_a_file_does_not_load_though_its_date_says_nothing(server, warehouse, monkeypatch, date):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "1.5")
    whole = orders_file(1, 12345)
    server.date = date
    server.put(NAME, whole[:-3])

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(load_day, DAY)
        wait_until(lambda: f"/sales/{NAME}.sha256" in server.questions, "the first look", interval=0.01)
        time.sleep(0.3)  # Long enough to download and load what is there.
        server.put(NAME, whole)

    assert loading.result() == 2
    assert amounts(warehouse) == [1, 12345]


@pytest.mark.parametrize(("loaded_ago", "is_recent"), [("1 hour", True), ("40 days", False)])
def test_f5_a_correction_with_the_same_size_and_date_is_found(sftp_server, warehouse, loaded_ago, is_recent):
    def put_p(content):
        sftp_server.put(NAME, content)
        with sftp_server.client() as client:
            client.utime(f"/sales/{NAME}", (1_330_000_000,) * 2)

    put_p(FILE)
    load_day(DAY)
    put_p(orders_file(1, 2, 4))
    then = f"now() - interval '{loaded_ago}'"
    query(warehouse, f"UPDATE intake_versions SET received_at = {then}, read_at = {then}")

    day = [ORDERS.location.expected(period_of(DAY))]
    with ledger.connect("warehouse") as db:
        SourceWatcher("orders").look(db, *((day, []) if is_recent else ([], day)))

    assert query(warehouse, "SELECT outcome FROM intake_ledger ORDER BY id") == [("loaded",), ("changed",)]


def test_f8_a_server_without_a_free_session_is_tried_again(server):
    server.put(NAME, FILE)
    server.most_sessions = 0
    with pytest.raises(Unreachable, match="allows no more sessions"):  # Airflow retries after this one.
        Task().start()

    server.most_sessions = 2
    assert len(changes(failed=True)) == 1
    assert load_day(DAY) == 3


def test_f8_denied_for_what_is_absent_blocks_nothing(server, monkeypatch):
    monkeypatch.setenv("INTAKE_LONG_PAST", "1e10")
    server.denies_what_is_absent = True
    task = Task()
    trigger = task.defer()
    assert "denies access" in trigger.seen["detail"]

    server.put(NAME, FILE)

    assert task.resume(trigger) == f"/sales/{NAME}"
    assert load_day(DAY) == 3


def test_a_server_that_denies_everything_cannot_be_watched(server):
    server.denies_what_is_absent = True
    days = [ORDERS.location.expected(period_of(DAY - timedelta(number))) for number in range(2)]

    with ledger.connect("warehouse") as db:
        assert isinstance(SourceWatcher("orders").look(db, days).error, Denied)


def test_a_correction_that_may_not_be_read_is_held_until_it_may(sftp_server, warehouse):
    sftp_server.put(NAME, FILE, age=OLD)
    load_day(DAY)
    path = sftp_server.put(NAME, orders_file(9), age=OLD)
    with sftp_server.client() as client:
        client.chmod(path, 0)
        assert changes() == changes() == []
        assert query(warehouse, "SELECT outcome FROM intake_ledger ORDER BY id") == [("loaded",), ("unreadable",)]

        client.chmod(path, 0o644)
    assert len(changes()) == 1


def test_f8_a_checksum_in_utf16_counts(sftp_server):
    sftp_server.put(NAME, FILE, age=OLD)
    sftp_server.put(f"{NAME}.sha256", checksum_file(FILE).decode().upper().encode("utf-16"), age=OLD)

    assert load_day(DAY) == 3
    assert kept()[0].vouched


def connection_from_settings(server, **settings):
    vault = Vault()
    private_key = server.keys["partner"].replace("\n", "\\n")
    ours = {"SFTP_HOST": server.host, "SFTP_PORT": str(server.port), "SFTP_USER": "partner"}
    vault.apply(ours | {"SFTP_HOST_KEY": server.host_key, "SFTP_PRIVATE_KEY": private_key} | settings)
    return json.dumps(endpoints.connections(vault)["sftp_default"])


def test_f8_either_of_two_pinned_host_keys_is_trusted(sftp_server, monkeypatch):
    sftp_server.put(NAME, FILE, age=OLD)
    for keys in ([new_key()[1], sftp_server.host_key], [sftp_server.host_key, new_key()[1]]):
        pinned = connection_from_settings(sftp_server, SFTP_HOST_KEY=", ".join(keys))
        monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", pinned)

        assert load_day(DAY) == 3


def test_without_a_pinned_host_key_no_server_is_trusted(sftp_server, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", sftp_server.connection(host_key=None))

    with pytest.raises(Denied, match="host key"):
        load_day(DAY)


def test_f8_a_server_may_ask_for_key_and_password_together(tmp_path, monkeypatch):
    config = (ROOT / "standins/sftp/sshd_config").read_text()
    config = config.replace("Methods publickey", "Methods publickey,password").replace("PasswordAuthentication no", "")
    (tmp_path / "sshd_config").write_text(config)

    async def log_in():
        async with open_store("/", "sftp_default") as store:
            return await store.names("/")

    with running_server(tmp_path, f"--volume={tmp_path}/sshd_config:/etc/ssh/sshd_config:ro") as server:
        docker("exec", "-i", server.container_id, "chpasswd", input="partner:sesame")
        monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", connection_from_settings(server))
        with pytest.raises(Unreachable, match="refused the login"):
            asyncio.run(log_in())

        monkeypatch.setenv("AIRFLOW_CONN_SFTP_DEFAULT", connection_from_settings(server, SFTP_PASSWORD="sesame"))
        assert "sales" in asyncio.run(log_in())


def test_a_wildcard_in_a_folder_that_cannot_be_listed_says_so(sftp_server):
    with sftp_server.client() as client:
        client.mkdir(f"/sales/{DAY}", 0o300)

    with pytest.raises(AirflowFailException, match=f"denies access to a listing of /sales/{DAY}"):
        Task(source=replace(ORDERS, path="/sales/%Y-%m-%d/*.csv", several="newest")).start()
