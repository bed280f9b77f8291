"""Backups, restores and rotation, each judged by the data afterwards."""

import contextlib
import json
import secrets
import shutil
import subprocess
import sys
from datetime import date, timedelta

import pytest

from stackctl.stack import Stack
from support.containers import container, docker, image
from support.lean import lean_deployment
from support.s3 import S3Server, minio
from support.sales import assert_invariant, invariant_holds, sales_file
from support.waiting import wait_until

pytestmark = pytest.mark.stack

CONNECTION = {"connection_id": "partner", "conn_type": "http", "password": "only-in-the-backup"}
CHECKSUM = """
    SELECT (SELECT md5(string_agg(s::text, '' ORDER BY s::text)) FROM sales s) AS sales,
           (SELECT md5(string_agg(c::text, '' ORDER BY c::text)) FROM customers c) AS customers
"""
HISTORY = "SELECT dag_id, run_id, state, end_date FROM dag_run ORDER BY 1, 2"
REHEARSE = """
import sys, pathlib
from stackops.backup import rehearsal
from stackops.secrets.vault import Vault
rehearsal.rehearse(Vault.load(), pathlib.Path("/backups", sys.argv[1]))
"""
DIE_BETWEEN_THE_COMMITS = """
import os, signal, sys
from stackops.backup import psql, restore
commit = psql.Transaction.commit
psql.Transaction.commit = lambda session: (commit(session), os.kill(os.getpid(), signal.SIGKILL))
restore.restore(sys.stdin.buffer, ["metadata", "warehouse"])
"""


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


@pytest.mark.long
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


def mark(own, word):
    """Put a word into both databases."""
    for database in ("airflow", "warehouse"):
        own.sql(f"DROP TABLE IF EXISTS restore_mark; CREATE TABLE restore_mark AS SELECT '{word}' AS word", database)


def marks(own):
    return [own.sql("TABLE restore_mark", database)[0]["word"] for database in ("airflow", "warehouse")]


@pytest.mark.disruptive
def test_a_backup_is_rehearsed_and_restored_and_what_was_there_is_kept(stack):
    backups = stack.root / "backups"
    mark(stack, "saved")
    stack.cli("backup", backups / "quick.tar")
    stack.exec("backup", "python", "-c", REHEARSE, "quick.tar")
    mark(stack, "later")
    restored = stack.cli("restore", backups / "quick.tar", "--yes").stdout
    assert marks(stack) == ["saved", "saved"]
    assert "Not restored" not in restored
    assert max(backups.glob("before-restore-*.tar")).name in restored
    stack.cli("smoke")
    for database in ("airflow", "warehouse"):
        stack.sql("DROP TABLE restore_mark", database)


@contextlib.contextmanager
def storage():
    """An S3 server on a network of its own, so that it outlives stacks: its address, and a Compose file that joins."""
    server, network = S3Server(), f"stack-test-storage-{secrets.token_hex(3)}"
    docker("network", "create", network)
    try:
        with container(
            image("redis"),  # Any small image would do.
            *("server", "--quiet", "/tmp/objects"),
            ports=[9000],
            env=server.settings,
            volumes={minio(): "/minio:ro"},
            options=["--entrypoint=/minio", "--tmpfs=/tmp", f"--network={network}", "--network-alias=storage"],
        ) as started:
            server.url = f"http://127.0.0.1:{started.port(9000)}"
            server.wait_until_ready()
            joining = {
                "services": {"backup": {"networks": ["default", "storage"]}},
                "networks": {"storage": {"external": True, "name": network}},
            }
            login = f"{server.access_key}:{server.secret_key}"
            yield f"s3+http://{login}@storage:9000/{server.new_bucket()}/airflow", json.dumps(joining)
    finally:
        docker("network", "rm", network)


def plain_up(own):
    own.compose("up", "--detach", "--no-build")
    own.wait_until_healthy()


@pytest.mark.long
def test_a_new_project_restores_from_s3_and_a_killed_restore_leaves_the_old_state_or_the_new(tmp_path):
    with storage() as (address, joining):
        with lean_deployment(tmp_path / "old", BACKUP_REMOTE=address, ADMIN_USERNAME="ann") as own:
            (own.root / "docker-compose.override.yml").write_text(joining)
            own.start()
            files = load(own, date(2011, 1, 1), 2)
            own.api.post("/connections", CONNECTION)
            mark(own, "saved")
            assert "Copied to" in own.cli("backup").stdout
            passphrase = own.cli("backup", "--passphrase").stdout.strip()
            at_backup = own.sql(CHECKSUM), own.sql(HISTORY, "airflow"), own.cli("credentials", "--json").stdout
        shutil.rmtree(tmp_path / "old/backups")

        with lean_deployment(tmp_path / "new", BACKUP_PASSPHRASE=passphrase) as own:
            (own.root / "docker-compose.override.yml").write_text(joining)
            assert "manual-" in own.cli("restore", address, "--list").stdout
            own.cli("restore", address, "--yes")
            assert (own.sql(CHECKSUM), own.sql(HISTORY, "airflow")) == at_backup[:2]
            login, before = json.loads(own.cli("credentials", "--json").stdout), json.loads(at_backup[2])
            assert (login["username"], login["password"]) == ("ann", before["password"])
            assert decrypts(own)
            assert own.exec("sftp", "ls", "/srv/sftp/sales").stdout.split() == [f"sales_{day}.csv" for day in files]
            assert_invariant(own, files)

            # Killed from outside, wherever it happens to be once it has taken its safety backup.
            mark(own, "later")
            own.cli("down")
            own.cli("backup", later := own.root / "later.tar")
            command = [sys.executable, own.root / "scripts/stack", "restore", address, "--yes", "--no-start"]
            with subprocess.Popen(command, stdin=subprocess.DEVNULL) as restoring:
                safety = own.root.joinpath("backups").glob
                wait_until(lambda: list(safety("before-restore-*.tar")), "the safety backup", 600, interval=0.05)
                labels = (f"project={own.control.project}", "oneoff=True")
                running = docker("ps", "--quiet", *(f"--filter=label=com.docker.compose.{each}" for each in labels))
                restoring.kill()
                subprocess.run(["docker", "kill", running], check=False)  # It may just have ended.
            plain_up(own)
            assert marks(own) in (["later", "later"], ["saved", "saved"])

            # Killed at the worst moment.
            mark(own, "latest")
            own.cli("down")
            own.compose("up", "--detach", "--no-deps", "postgres")
            with later.open("rb") as file:
                own.control.run_once("backup", "python", "-c", DIE_BETWEEN_THE_COMMITS, stdin=file, check=False)
            assert marks(own) == ["later", "latest"]
            plain_up(own)
            assert marks(own) == ["later", "later"]
            assert_invariant(own, files | load(own, date(2011, 2, 1), 1))
