"""Noticing late and changed files."""

import gzip
from dataclasses import replace
from itertools import count

import pytest

from stackkit import alerts
from stackkit.intake import ledger
from stackkit.intake.reading import RefusedFile
from stackkit.intake.stores.base import BLOCK, Unreachable
from stackkit.intake.stores.sftp import SftpStore
from support.intake import (
    DAY,
    NAME,
    OLD,
    ORDERS,
    changes,
    checksum_file,
    create_orders,
    load_day,
    orders_file,
    outcomes,
    period_of,
    query,
)

FILE = orders_file(1, 2, 3)


@pytest.fixture
def send(sftp_server, warehouse):
    """Uploads a file that is at rest, each time with a later date."""
    create_orders(warehouse)
    ages = count(OLD, -60)
    return lambda content, name=NAME: sftp_server.put(name, content, age=next(ages))


@pytest.fixture
def loaded(send):
    send(FILE)
    load_day(DAY)


@pytest.fixture
def reports(monkeypatch):
    sent = []
    monkeypatch.setattr(alerts, "send", lambda subject, body, **options: sent.append(subject))
    return sent


def test_a_late_file_is_news_until_it_is_loaded(send):
    send(FILE, "orders_2012-03-02.csv")  # A day that never ran.
    send(FILE, f"{NAME}.part")
    assert changes() == []

    send(FILE)
    (change,) = changes()
    assert "after its run had ended" in change.reason
    assert changes() == [change]

    load_day(DAY)
    assert changes() == []


def test_each_correction_has_its_own_signature(send, loaded):
    send(orders_file(1, 2, 4))
    (first,) = changes()
    send(orders_file(1, 3))  # Shorter, but not a beginning.
    (second,) = changes()

    assert first.signature != second.signature


def test_a_resumed_upload_is_news_once_it_rests(sftp_server, loaded, monkeypatch):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "600")
    sftp_server.append(NAME, b"tea,4\n")
    assert changes() == []

    sftp_server.backdate(NAME, 700)
    assert len(changes()) == 1


def test_the_same_content_again_is_no_news_and_is_read_once(sftp_server, send, loaded, warehouse, monkeypatch):
    send(FILE)
    assert changes() == []
    sftp_server.remove(NAME)
    assert changes() == []
    send(gzip.compress(FILE), f"{NAME}.gz")
    assert changes() == []

    monkeypatch.setattr(SftpStore, "read", None)
    query(warehouse, "UPDATE intake_versions SET received_at = received_at - interval '1 day'")
    assert changes() == []
    assert outcomes(warehouse) == ["loaded", "unchanged", "unchanged"]


@pytest.mark.parametrize("size", [0, 15, len(FILE) - len(b"tea,3\n")])
def test_a_broken_resend_is_reported_once_and_not_run(send, loaded, reports, size, monkeypatch):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "0.1")
    send(FILE[:size])

    assert changes() == changes() == []
    assert reports == [f"Broken re-send: /sales/{NAME}"]


def test_a_large_gzip_that_is_cut_short_is_a_broken_resend(send, reports):
    packed = gzip.compress(orders_file(*range(BLOCK // 4)), compresslevel=1)
    send(packed, f"{NAME}.gz")
    load_day(DAY)

    send(packed[: len(packed) * 3 // 4], f"{NAME}.gz")

    assert changes() == []
    assert len(reports) == 1


def test_a_shorter_file_loads_with_a_checksum(send, loaded, reports):
    send(orders_file(1, 2))
    assert changes() == []

    send(checksum_file(orders_file(1, 2)), f"{NAME}.sha256")

    assert len(changes()) == 1
    assert load_day(DAY) == 2


def test_a_correction_waits_for_its_checksum(send, loaded, reports):
    send(checksum_file(FILE), f"{NAME}.sha256")
    send(orders_file(9))
    assert changes() == changes() == []
    assert reports == [f"Wrong checksum: /sales/{NAME}"]

    send(checksum_file(orders_file(9)), f"{NAME}.sha256")
    assert len(changes()) == 1


def test_a_refused_file_is_no_news_but_the_return_of_the_good_one_is(send, loaded):
    send(orders_file("much"))
    with pytest.raises(RefusedFile):
        load_day(DAY)
    assert changes() == []
    send(orders_file("much"))
    assert changes() == []

    send(FILE)
    assert len(changes()) == 1


def test_deleting_one_of_two_files_is_news(sftp_server, send, loaded):
    send(gzip.compress(orders_file(9)), f"{NAME}.gz")
    assert len(changes()) == 1
    with pytest.raises(RefusedFile):
        load_day(DAY)

    sftp_server.remove(f"{NAME}.gz")
    assert len(changes()) == 1


def test_a_file_that_a_run_missed_is_news_though_it_is_unchanged(loaded):
    with ledger.connect("warehouse") as db:
        ledger.record(db, ORDERS.location.expected(period_of(DAY)), "missing")

    assert len(changes()) == 1


def test_a_name_that_is_not_utf8_does_not_hide_the_others(sftp_server, send):
    with sftp_server.client() as client:
        client.open(b"/sales/caf\xe9.csv", "w").close()
    send(FILE)

    assert len(changes(replace(ORDERS, path="/sales/orders_%Y-%m-%d*.csv", several="newest"))) == 1


def test_a_hung_server_ends_the_round(sftp_server, warehouse, monkeypatch):
    monkeypatch.setenv("INTAKE_LOOK_TIMEOUT", "0.2")

    with sftp_server.paused(), pytest.raises(Unreachable):
        changes()
