"""Loading a period: all or nothing, and always on record."""

import gzip
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pyarrow.parquet
import pytest
from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowFailException

from stackkit.intake import ledger, load
from stackkit.intake.archive import publish, write_draft
from stackkit.intake.fetch import fetch
from stackkit.intake.reading import RefusedFile
from stackkit.intake.stores.sftp import SftpStore
from support.intake import (
    DAY,
    NAME,
    OLD,
    ORDERS,
    Task,
    amounts,
    checksum_file,
    create_orders,
    load_day,
    orders_file,
    outcomes,
    period_of,
    query,
)
from support.waiting import wait_until

FILE = orders_file(1, 2)


@pytest.fixture(autouse=True)
def loaded_day(sftp_server, warehouse):
    create_orders(warehouse)
    sftp_server.put(NAME, FILE, age=2 * OLD)
    load_day(DAY)


def test_the_ledger_describes_the_load(warehouse):
    assert query(warehouse, "SELECT period, file, size, sha256, row_count, total, run_id FROM intake_accepted") == [
        ("2012-03-01", f"/sales/{NAME}", len(FILE), hashlib.sha256(FILE).hexdigest(), 2, 3, "a run")
    ]


def facts():
    with ledger.connect("warehouse") as db:
        return load.facts_of(db, ORDERS, period_of(DAY))


def resend(sftp_server, content):
    sftp_server.put(NAME, content, age=OLD)
    sftp_server.put(f"{NAME}.sha256", checksum_file(content), age=OLD)
    load_day(DAY)
    return facts()


def test_a_days_facts_say_when_a_different_file_was_last_loaded(sftp_server):
    first = facts()
    assert first | {"digest": ""} == {
        "rows": 2,
        "total": 3,
        "digest": "",
        "file": f"/sales/{NAME}",
        "corrected_at": None,
    }
    assert resend(sftp_server, FILE) == first

    corrected = resend(sftp_server, orders_file(1, 2, 3))
    assert (corrected["rows"], corrected["total"]) == (3, 6)
    assert corrected["corrected_at"]
    load_day(DAY)
    assert facts() == corrected


def test_the_digest_follows_all_that_lands_in_the_table_but_not_its_order(sftp_server, warehouse):
    digests = [facts()["digest"]]
    assert resend(sftp_server, orders_file(2, 1))["digest"] == digests[0]
    others = [FILE.replace(b"tea,1", b"Tea,1"), orders_file("1.0", 2), orders_file(1, 2, 2, 2), orders_file()]
    digests += [resend(sftp_server, content)["digest"] for content in others]
    query(warehouse, "ALTER TABLE orders ADD currency text DEFAULT 'GBP'")
    digests.append(resend(sftp_server, FILE)["digest"])
    assert len(set(digests)) == len(digests)


def test_a_load_replaces_its_own_day_only(sftp_server, warehouse):
    sftp_server.put("orders_2012-03-02.csv", orders_file(9), age=OLD)
    load_day(date(2012, 3, 2))

    sftp_server.put(NAME, orders_file(5), age=OLD)
    load_day(DAY)
    assert amounts(warehouse) == [5, 9]

    sftp_server.put(NAME, orders_file(), age=OLD)
    sftp_server.put(f"{NAME}.sha256", checksum_file(orders_file()), age=OLD)
    assert load_day(DAY) == 0
    assert amounts(warehouse) == [9]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({NAME: orders_file(5, "much")}, "line 3, column Amount"),
        ({NAME: b"", f"{NAME}.sha256": checksum_file(b"")}, "empty"),
        ({NAME: orders_file(5), f"{NAME}.sha256": checksum_file(FILE)}, "does not match"),
        ({f"{NAME}.gz": gzip.compress(orders_file(5))}, "both on the server and differ"),
        ({NAME: orders_file(*range(100))}, "raise INTAKE_MAX_BYTES"),
        ({NAME: orders_file(5, -1)}, r"fails the check positive\.sql:\ntea, -1"),
    ],
    ids=["bad value", "zero bytes", "checksum", "two files", "too large", "check"],
)
def test_a_refused_file_changes_nothing(sftp_server, warehouse, tmp_path, monkeypatch, files, message):
    monkeypatch.setenv("INTAKE_MAX_BYTES", "200")
    check = tmp_path / "positive.sql"
    check.write_text("SELECT item, amount FROM orders WHERE day = %(period)s AND amount < 0")
    for name, content in files.items():
        sftp_server.put(name, content, age=OLD)

    with pytest.raises(RefusedFile, match=message):
        load_day(DAY, replace(ORDERS, checks=[check]))

    assert amounts(warehouse) == [1, 2]
    assert outcomes(warehouse) == ["loaded", "refused"]
    assert set(files) <= set(sftp_server.names())


def test_a_file_and_its_equal_gzip_load_once(sftp_server, warehouse):
    sftp_server.put(f"{NAME}.gz", gzip.compress(FILE), age=OLD)

    assert load_day(DAY) == 2
    assert amounts(warehouse) == [1, 2]


def test_a_rerun_works_from_the_copy_once_the_file_is_gone(sftp_server, warehouse):
    sftp_server.remove(NAME)
    query(warehouse, "DELETE FROM orders")

    assert Task().start() == f"/sales/{NAME}"
    assert load_day(DAY) == 2
    assert amounts(warehouse) == [1, 2]


def test_a_file_that_changes_during_the_download_is_fetched_again(sftp_server, warehouse, monkeypatch):
    corrections, real_read = [orders_file(7, 8, 9)], SftpStore.read

    async def read_while_it_changes(*arguments):
        async for block in real_read(*arguments):
            yield block
        if corrections:
            sftp_server.put(NAME, corrections.pop(), age=OLD)

    monkeypatch.setattr(SftpStore, "read", read_while_it_changes)

    load_day(DAY)

    assert amounts(warehouse) == [7, 8, 9]


def test_lines_that_were_left_out_are_counted(sftp_server, warehouse):
    sftp_server.put(NAME, b"Orders of the day\n\n" + orders_file(1, 2), age=OLD)

    assert load_day(DAY) == 2
    assert query(warehouse, "SELECT lines_left_out FROM intake_ledger ORDER BY id") == [(0,), (1,)]


def test_of_two_loads_at_once_the_newer_file_stays(sftp_server, warehouse, monkeypatch):
    copying, go_on, real_copy = threading.Event(), threading.Event(), load.copy_file

    def slow_copy(*arguments, **options):
        copying.set()
        assert go_on.wait(60)
        return real_copy(*arguments, **options)

    monkeypatch.setattr(load, "copy_file", slow_copy)
    with ThreadPoolExecutor() as pool:
        older = pool.submit(load_day, DAY)
        assert copying.wait(60)
        sftp_server.put(NAME, orders_file(7), age=OLD)
        newer = pool.submit(load_day, DAY)
        wait_until(lambda: query(warehouse, "SELECT 1 FROM pg_locks WHERE NOT granted"), "the second load to wait")
        go_on.set()

    assert (older.result(), newer.result()) == (2, 1)
    assert amounts(warehouse) == [7]


def test_the_check_notices_a_table_that_was_edited(warehouse):
    with ledger.connect("warehouse") as db:
        assert load.compare_with_ledger(db, ORDERS, period_of(DAY)).total == 3

        query(warehouse, "UPDATE orders SET amount = 2")
        with pytest.raises(load.OutOfStep, match=r"2 rows \(total 4\)"):
            load.compare_with_ledger(db, ORDERS, period_of(DAY))


def draft(target):
    with ledger.connect("warehouse") as db:
        write_draft(db, ORDERS, period_of(DAY), fetch(db, ORDERS.location.expected(period_of(DAY))), target)


def test_a_refused_file_leaves_the_archive_whole(sftp_server, tmp_path):
    target, sha256 = tmp_path / "day.parquet", hashlib.sha256(FILE).hexdigest()
    draft(target)
    assert publish(target, sha256)
    sftp_server.put(NAME, orders_file(5, "much"), age=OLD)

    with pytest.raises(RefusedFile):
        draft(target)

    assert publish(target, sha256)
    assert pyarrow.parquet.read_table(tmp_path)["amount"].to_pylist() == [1, 2]


def test_the_check_publishes_only_the_file_that_was_loaded(sftp_server, tmp_path, monkeypatch):
    monkeypatch.setattr("stackkit.intake.operators.run_period", lambda context: period_of(DAY))
    monkeypatch.setattr("stackkit.intake.operators.output_path", tmp_path.joinpath)
    source = replace(ORDERS, archive="%Y-%m-%d.parquet")
    sftp_server.put(NAME, orders_file(7), age=OLD)
    draft(tmp_path / "2012-03-01.parquet")

    source.check().execute({})
    assert pyarrow.parquet.read_table(tmp_path)["amount"].to_pylist() == [1, 2]


def test_an_archive_that_no_check_follows_says_so():
    with DAG("orders"):
        task = replace(ORDERS, archive="%Y-%m-%d.parquet").write_archive()

    with pytest.raises(AirflowFailException, match=r"Put check\(\) after archive"):
        task.execute({})
