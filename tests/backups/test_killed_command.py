"""`stack restore` of another stack's backup, killed: the data and .env are both old, or both new."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from stackctl import docker
from support.deployment import Deployment
from support.waiting import wait_until

THEIRS = {"STACK_TIMEZONE": "Europe/Berlin", "ADMIN_USERNAME": "ann"}
BACK_UP = f"""
import sys
from stackops.backup import archive
from stackops.secrets.vault import Vault
vault = Vault.load()
vault.settings |= {THEIRS}
archive.write(vault, sys.stdout.buffer)
"""
# A restore waits for this lock before it changes anything.
HOLD_THE_LOCK = (
    "from stackops.backup import journal; import time\nwith journal.locked(): print(flush=True); time.sleep(900)"
)


def one_offs(own):
    labels = (f"project={own.control.project}", "oneoff=True", "service=backup")
    return docker.run("ps", "--quiet", *(f"--filter=label=com.docker.compose.{each}" for each in labels)).stdout.split()


@contextmanager
def killed_restore(own, backup):
    """Kills the command once it has started its container. That gets no further until the block ends."""
    command = [sys.executable, own.root / "scripts/stack", "restore", backup, "--metadata", "--yes", "--no-start"]
    image, vault = f"{own.settings()['IMAGE_PREFIX']}-airflow", f"--volume={own.control.project}_vault:/vault"
    holder = docker.run("run", "--detach", "--user=0", vault, image, "python", "-c", HOLD_THE_LOCK).stdout.strip()
    try:
        wait_until(lambda: docker.run("logs", holder).stdout, "the lock")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, stdin=subprocess.DEVNULL) as restoring:
            assert "Restoring\n" in restoring.stdout
            [container] = wait_until(lambda: one_offs(own), "the restore's container")
            restoring.kill()
        yield container
    finally:
        docker.run("rm", "--force", holder)
    wait_until(lambda: not one_offs(own), "the restore's container to end", 600, interval=1)


@pytest.mark.long
def test_env_changes_with_the_data_and_lost_history_can_be_trusted(stack, tmp_path):
    with (backup := tmp_path / "theirs.tar").open("wb") as file:
        stack.exec("backup", "python", "-c", BACK_UP, stdout=file)
    own = Deployment(tmp_path / "new")  # It uses the images of `stack`, and starts only Postgres.

    def vault():
        return json.loads(own.control.run_once("backup", "cat", "/vault/vault.json").stdout)

    try:
        own.control.run_once("secrets")
        identity = vault()["first_start"]
        with killed_restore(own, backup) as container:
            docker.run("kill", container)
        assert THEIRS.keys() & own.settings().keys() == set()
        assert vault()["first_start"] == identity

        with killed_restore(own, backup):
            pass
        assert THEIRS.items() <= own.settings().items()
        own.control.run_once("secrets")
        theirs = json.loads(stack.exec("backup", "cat", "/vault/vault.json").stdout)
        assert vault()["first_start"] == theirs["first_start"]  # No change of time zone is noted.

        lost = "SELECT 1 FROM stackkit.progress WHERE name = 'history lost'"
        assert own.sql(lost, "airflow")
        assert "as they did in the backup" in own.cli("restore", "--trust-history", "--yes").stdout
        assert not own.sql(lost, "airflow")
    finally:
        own.destroy()
