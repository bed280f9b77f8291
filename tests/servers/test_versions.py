"""Accepted rows are safe: from a file that is cut short, from a wrong correction, and from the upgrade."""

import hashlib

import psycopg
import pyarrow
import pyarrow.parquet
import pytest

from stackkit.intake import ledger, versions
from stackkit.intake.archive import publish, write_draft
from stackkit.intake.choosing import NoSuchVersion
from stackkit.intake.fetch import Unsteady
from stackkit.intake.load import OutOfStep, load
from stackkit.intake.reading import RefusedFile
from stackops.migrations import migrate
from support.intake import (
    DAY,
    NAME,
    OLD,
    ORDERS,
    amounts,
    changes,
    choose,
    create_orders,
    kept,
    load_day,
    orders_file,
    period_of,
    query,
)
from support.isolation import ROOT

TEN, OTHER = orders_file(*range(10)), orders_file(*[99] * 6)


@pytest.fixture
def send(sftp_server, monkeypatch):
    monkeypatch.setenv("INTAKE_SETTLE_TIME", "0.1")
    ages = iter(range(OLD, 0, -60))
    return lambda content: sftp_server.put(NAME, content, age=next(ages))


@pytest.fixture
def loaded(send, warehouse):
    create_orders(warehouse)
    send(TEN)
    load_day(DAY)


def expire(warehouse, days=91):
    query(warehouse, f"UPDATE intake_versions SET kept_since = kept_since - interval '{days} days'")
    with ledger.connect("warehouse") as db:
        versions.expire_copies(db)


@pytest.mark.parametrize(
    "short",
    [orders_file(0, 1), orders_file(0, 1).replace(b"\n", b"\r\n"), orders_file(7, 12345)[:-3], b""],
    ids=["its beginning", "with other line ends", "corrected, and cut within a line", "empty"],
)
@pytest.mark.parametrize("flagged_first", [True, False])
def test_f1_no_rerun_loads_a_version_that_is_cut_short(send, loaded, warehouse, short, flagged_first):
    send(short)
    if flagged_first:
        assert changes() == []

    with pytest.raises(RefusedFile, match="stack accept orders 2012-03-01"):
        load_day(DAY)

    assert amounts(warehouse) == list(range(10))
    with ledger.connect("warehouse") as db, versions.copies(db, kept()[0]) as (copy,):
        assert copy.read_bytes() == TEN

    send(TEN)
    assert len(changes()) == 1  # Its run has failed.
    assert load_day(DAY) == 10


def test_f1_a_persons_word_loads_it_but_not_the_next_short_one(send, loaded, warehouse):
    send(orders_file(0, 1))
    assert changes() == []

    choose(None)
    assert len(changes()) == 1
    assert load_day(DAY) == 2
    assert changes() == []

    send(orders_file(0))
    with pytest.raises(RefusedFile):
        load_day(DAY)


def test_a_twin_is_not_held_up_by_what_an_earlier_test_left(send, loaded):
    send(orders_file(0, 1))

    with ledger.connect("warehouse") as db:
        assert load(db, ORDERS, period_of(DAY), scratch=True) == 2


def test_a_replaced_version_can_be_had_back_until_another_file_comes(send, loaded, warehouse):
    send(OTHER)
    load_day(DAY)

    choose(kept()[0])
    assert len(changes()) == 1
    assert load_day(DAY) == 10
    send(OTHER)  # The wrong one is still on the server, and is even sent again.
    assert changes() == []
    assert load_day(DAY) == 10

    send(orders_file(*[42] * 6))
    assert len(changes()) == 1
    load_day(DAY)
    assert amounts(warehouse) == [42] * 6


def test_f10_copies_expire_and_the_rows_stay(sftp_server, loaded, warehouse, monkeypatch):
    expire(warehouse, days=89)
    assert kept()[0].kept
    with monkeypatch.context() as patch:
        patch.setenv("INTAKE_COPY_RETENTION_DAYS", "0")
        expire(warehouse)
        assert kept()[0].kept

    expire(warehouse)

    assert changes() == []
    assert query(warehouse, "SELECT count(*) FROM intake_copies") == [(0,)]
    with pytest.raises(NoSuchVersion, match="no copy"):
        choose(None)
    sftp_server.remove(NAME)
    with pytest.raises(Unsteady, match="no copy of it is kept"):
        load_day(DAY)
    assert amounts(warehouse) == list(range(10))


def test_a_version_that_has_yet_to_load_does_not_expire(send, loaded, warehouse):
    send(OTHER)
    assert len(changes()) == 1

    expire(warehouse)

    assert [version.kept for version in kept()] == [False, True]


def test_after_its_copy_expired_a_day_loads_again_and_is_still_protected(send, loaded, warehouse):
    expire(warehouse)
    assert load_day(DAY) == 10
    expire(warehouse)

    send(orders_file(0, 1))

    with pytest.raises(RefusedFile, match="smaller than what was loaded"):
        load_day(DAY)


def test_rows_whose_copy_had_expired_can_be_had_back_too(send, loaded, warehouse, tmp_path):
    expire(warehouse)
    send(orders_file(*range(100, 111)))
    assert load_day(DAY) == 11

    choose(kept()[0])

    assert load_day(DAY) == 10
    assert amounts(warehouse) == list(range(10))
    with ledger.connect("warehouse") as db:
        write_draft(db, ORDERS, period_of(DAY), kept()[0], tmp_path / "day.parquet")
    assert publish(tmp_path / "day.parquet", kept()[0].sha256)
    assert sorted(pyarrow.parquet.read_table(tmp_path)["amount"].to_pylist()) == list(range(10))


def test_f7_a_source_that_would_overwrite_another_does_not_load(loaded):
    with ledger.connect("warehouse") as db:
        ledger.set_conflicts(db, {"orders": "They share a table."})
        with pytest.raises(OutOfStep, match="share a table"):
            load_day(DAY)

        ledger.set_conflicts(db, {})
    assert load_day(DAY) == 10


def test_h2_news_has_a_new_signature_though_a_restore_brings_its_ledger_id_again(send, loaded, warehouse):
    send(OTHER)
    (before,) = changes()
    query(
        warehouse,
        "DELETE FROM intake_ledger WHERE id = 2; ALTER TABLE intake_ledger ALTER id RESTART 2;"
        "DELETE FROM intake_versions WHERE id = 2; ALTER TABLE intake_versions ALTER id RESTART 2",
    )

    (after,) = changes()

    assert query(warehouse, "SELECT max(id) FROM intake_ledger") == [(2,)]
    assert after.signature != before.signature


@pytest.fixture
def upgrade(new_database, sftp_server, send, monkeypatch, tmp_path):
    """A warehouse in which release 0.1 loaded the day. The function adds a last entry, and then migrates."""
    dsn, first = new_database(migrated=False), "intake/migrations/010_intake_ledger.sql"
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", dsn)
    (tmp_path / first).parent.mkdir(parents=True)
    (tmp_path / first).write_bytes((ROOT / "src/stackkit" / first).read_bytes())
    migrate(dsn, [tmp_path])
    create_orders(dsn)

    def record(outcome, content):
        path = send(content)
        with sftp_server.client() as client, psycopg.connect(dsn) as db:
            stamp = f"{NAME}:{len(content)}:{client.stat(path).st_mtime}"
            db.execute(
                "INSERT INTO intake_ledger (source, period, outcome, file, size, sha256, version, recorded_at)"
                " VALUES ('orders', %s, %s, %s, %s, %s, %s, now() - interval '1 year')",
                [str(DAY), outcome, path, len(content), hashlib.sha256(content).hexdigest(), stamp],
            )
        return stamp

    record("loaded", TEN)
    with psycopg.connect(dsn) as db:
        db.execute("INSERT INTO orders SELECT %s, 'tea', generate_series(0, 9)", [DAY])
        for position, block in enumerate([TEN[:20], TEN[20:]]):
            packed = pyarrow.compress(block, "zstd", asbytes=True)
            db.execute(
                "INSERT INTO intake_copies VALUES ('orders', %s, %s, %s, %s)", [str(DAY), position, len(block), packed]
            )

    def finish(*last_entry):
        stamp = last_entry and record(*last_entry)
        before = query(dsn, "SELECT * FROM intake_ledger ORDER BY id")
        migrate(dsn, [ROOT / "src/stackkit"])
        assert [row[: len(before[0])] for row in query(dsn, "SELECT * FROM intake_ledger ORDER BY id")] == before
        return dsn, stamp

    return finish


@pytest.mark.parametrize(
    "last_entry",
    [(), ("unchanged", TEN), ("refused", orders_file(*["much"] * 6)), ("broken_resend", orders_file(0, 1))],
)
def test_the_upgrade_starts_no_rerun_not_even_when_files_are_read_again(upgrade, last_entry):
    warehouse, _ = upgrade(*last_entry)
    assert changes() == []

    query(warehouse, "UPDATE intake_versions SET read_at = now() - interval '1 day'")
    assert changes() == changes() == []


def test_news_from_before_the_upgrade_keeps_its_signature(upgrade):
    _, stamp = upgrade("changed", OTHER)

    assert [change.signature for change in changes()] == [f"2 {stamp}"]


def test_a_copy_that_release_0_1_kept_loads_and_protects(upgrade, sftp_server, send):
    warehouse, _ = upgrade()
    expire(warehouse, days=0)
    sftp_server.remove(NAME)
    assert load_day(DAY) == 10

    send(orders_file(0, 1))
    with pytest.raises(RefusedFile, match="only the beginning"):
        load_day(DAY)


def test_a_correction_to_a_day_that_release_0_1_loaded_is_found(upgrade, send):
    warehouse, _ = upgrade()
    send(OTHER)

    assert len(changes()) == 1
    load_day(DAY)
    assert amounts(warehouse) == [99] * 6


def test_a_file_that_release_0_1_held_back_can_be_accepted(upgrade):
    upgrade("broken_resend", orders_file(0, 1))

    choose(None)

    assert load_day(DAY) == 2
