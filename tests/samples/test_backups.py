"""Backups, restores and rotation, each judged by the data afterwards."""

import shutil
from datetime import date, timedelta

import pytest

from stackctl.stack import Stack
from support.lean import lean_deployment
from support.sales import assert_invariant, invariant_holds, sales_file
from support.waiting import wait_until

pytestmark = [pytest.mark.stack, pytest.mark.long]

CONNECTION = {"connection_id": "partner", "conn_type": "http", "password": "only-in-the-backup"}
CHECKSUM = """
    SELECT (SELECT md5(string_agg(s::text, '' ORDER BY s::text)) FROM sales s) AS sales,
           (SELECT md5(string_agg(c::text, '' ORDER BY c::text)) FROM customers c) AS customers
"""
HISTORY = "SELECT dag_id, run_id, state, end_date FROM dag_run ORDER BY 1, 2"


def send(own, first, count, seed=0):
    files = {day: sales_file(day, seed) for day in (first + timedelta(days=number) for number in range(count))}
    own.upload_all({f"sales_{day}.csv": content for day, content in files.items()})
    return files


def load(own, first, count):
    files = send(own, first, count)
    for dag_id in ("sales", "customers"):
        own.wait_for_dag(dag_id)
    own.cli("backfill", "customers", "--upstream", "--from", min(files), "--to", max(files))
    return files


def decrypts(own):
    shown = own.exec("airflow-scheduler", "airflow", "connections", "export", "-", "--file-format=json").stdout
    return CONNECTION["password"] in shown


def test_a_backup_restores_on_a_new_machine_and_in_mid_backfill_and_rotation_loses_nothing(tmp_path):
    backup, cut, foreign = (tmp_path / name for name in ("backup.tar", "cut.tar", "foreign.tar"))
    with lean_deployment(tmp_path / "old") as own:
        own.start()
        files = load(own, date(2011, 1, 1), 8)
        own.api.post("/connections", CONNECTION)
        own.cli("backup", backup)
        assert backup.stat().st_mode & 0o777 == 0o600
        at_backup = own.sql(CHECKSUM), own.sql(HISTORY, "airflow")
        load(own, date(2011, 2, 1), 1)
        later = own.sql(CHECKSUM)
        assert later != at_backup[0]

        cut.write_bytes(backup.read_bytes()[: backup.stat().st_size // 2])
        shutil.make_archive(str(tmp_path / "foreign"), "tar", own.dags)
        for file in (cut, foreign):
            assert "cut off, or is not a backup" in own.cli("restore", file, "--yes", check=False).stderr
        assert "Add --yes" in own.cli("restore", backup, check=False).stderr
        assert own.sql(CHECKSUM) == later
        own.cli("status")

    with lean_deployment(tmp_path / "new") as own:
        own.cli("restore", backup, "--yes")
        assert (own.sql(CHECKSUM), own.sql(HISTORY, "airflow")) == at_backup
        assert decrypts(own)

        files |= send(own, date(2011, 1, 1), 8, seed=1) | send(own, date(2011, 1, 9), 12)
        days = {"from_date": "2011-01-09T00:00:00Z", "to_date": "2011-01-20T00:00:00Z", "max_active_runs": 2}
        for dag_id in ("sales", "customers"):
            own.api.post("/backfills", {"dag_id": dag_id, **days})
        wait_until(lambda: own.sql("SELECT 1 FROM sales WHERE sale_date = '2011-01-09'"), "the backfill to begin")
        own.cli("backup", backup)
        assert not invariant_holds(own, files)
        own.cli("restore", backup, "--yes")
        wait_until(lambda: invariant_holds(own, files), "the invariant", timeout=400, interval=3)

        before = own.secrets()
        own.cli("rotate-secrets")
        own.control = Stack(own.root)  # The CLI's own password is new too.
        assert [name for name, value in own.secrets().items() if value == before[name]] == []
        assert decrypts(own)
        assert_invariant(own, files | load(own, date(2011, 3, 1), 1))
