"""From a git repository through a real sshd to a server's folder. Only the services are pretended."""

import io
import os
import signal
import subprocess
import sys
import tarfile

import pytest

from stackctl.deploy import ssh
from stackctl.deploy.server import Server
from support.deploying import FILES, events, write
from support.installing import commit, run
from support.isolation import ROOT
from support.sshd import running_sshd
from support.waiting import wait_until

pytestmark = pytest.mark.long

LAUNCHER = f"""
import sys
from pathlib import Path
sys.path[:0] = [{str(ROOT / "src")!r}, {str(ROOT / "tests")!r}]
from stackctl.main import main
from support.deploying import pretend
pretend()
sys.exit(main(Path(__file__).resolve().parents[1]))
"""


@pytest.fixture
def sshd(tmp_path, monkeypatch):
    with running_sshd(tmp_path / "sshd") as sshd:
        monkeypatch.setenv("PATH", sshd.path)
        yield sshd


class Laptop:
    def __init__(self, root, sshd):
        self.root, self.server = root, sshd.home / "airflow-production"
        write(root, FILES | {"scripts/stack": LAUNCHER})

    def commit(self, files):
        write(self.root, files)
        commit(self.root)

    def stack(self, *arguments):
        done = run(sys.executable, "scripts/stack", *arguments, cwd=self.root, check=False)
        return done.returncode, done.stdout + done.stderr

    def succeeds(self, *arguments):
        code, said = self.stack(*arguments)
        assert code == 0, said
        return said

    def fails(self, *arguments):
        code, said = self.stack(*arguments)
        assert code == 1, said
        assert "Traceback" not in said
        return said


@pytest.fixture
def laptop(tmp_path, sshd):
    return Laptop(tmp_path / "laptop", sshd)


def test_only_what_is_committed_is_deployed(laptop):
    assert "git init" in laptop.fails("deploy", "production")
    laptop.commit({".gitignore": ".env\n", ".env": "ADMIN_PASSWORD=laptop"})
    assert "Nothing has been deployed" in laptop.fails("rollback")
    write(laptop.root, {"dags/orders.py": "loose", "dags/new.py": ""})
    assert "?? dags/new.py" in laptop.fails("deploy", "production")
    assert "no commit 'nope'" in laptop.fails("deploy", "production", "--commit=nope")
    assert not laptop.server.exists()
    assert "production runs" in laptop.succeeds("deploy", "production", "--commit=HEAD")
    assert (laptop.server / "dags/orders.py").read_text() == "one"
    assert "laptop" not in (laptop.server / ".env").read_text()
    assert not list(laptop.server.glob(".deploy/upload*"))
    run("git", "add", "--force", ".env", cwd=laptop.root)
    laptop.commit({})
    assert "holds .env" in laptop.fails("deploy", "production")


@pytest.mark.parametrize("folder", ["it's a $HOME; `b` *", "-ü x"])
def test_a_folders_name_stays_text(laptop, sshd, folder):
    laptop.commit({"targets/production.env": f'DEPLOY_HOST=server\nDEPLOY_FOLDER="{folder}"'})
    laptop.succeeds("deploy", "production")
    laptop.commit({"dags/orders.py": "two", "dags/a b ü.py": ""})
    assert "Nothing was restarted" in laptop.succeeds("deploy", "production")
    assert (sshd.home / folder / "dags/a b ü.py").exists()
    laptop.succeeds("rollback")
    assert [path.name for path in sshd.home.iterdir()] == [folder]
    assert (sshd.home / folder / "dags/orders.py").read_text() == "one"
    assert "service backup is not running" in laptop.fails("status", "--target", "production")


def test_a_deployment_within_a_shallow_clone_of_a_larger_repository(tmp_path, sshd):
    Laptop(tmp_path / "all/data", sshd)
    for text in ("one", "two"):
        write(tmp_path / "all", {"other.txt": text})
        commit(tmp_path / "all")
    run("git", "clone", "--depth=1", (tmp_path / "all").as_uri(), "clone", cwd=tmp_path)
    write(tmp_path / "clone", {"other.txt": "loose"})
    laptop = Laptop(tmp_path / "clone/data", sshd)
    laptop.succeeds("deploy", "production")
    assert (laptop.server / "dags/orders.py").exists()
    assert not list(laptop.server.rglob("other.txt"))


def test_a_server_with_an_unknown_or_changed_key_gets_nothing(laptop, sshd):
    laptop.commit({})
    for known in ("", f"[127.0.0.1]:{sshd.port} {(sshd.folder / 'user_key.pub').read_text()}"):
        sshd.known_hosts.write_text(known)
        assert "Host key verification failed" in laptop.fails("deploy", "production")
    assert not laptop.server.exists()


def test_an_upload_that_breaks_off_changes_nothing(laptop):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.add(laptop.root, ".")
    assert ssh._ssh("server", ssh.SEND, ["airflow-production", "production"], packed.getvalue()) == 1
    assert [path.name for path in laptop.server.rglob("*")] == [".deploy"]


def test_a_deploy_runs_alone_and_outlasts_its_connection(laptop):
    laptop.commit({})
    laptop.succeeds("deploy", "production")
    events(laptop.server)
    laptop.commit({"dags/SLOW": "", "dags/FAILS": ""})
    command = [sys.executable, "scripts/stack", "deploy", "production"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=laptop.root, start_new_session=True, **pipes) as first:
        try:
            assert any("Still at it" in line for line in first.stdout)
            os.killpg(first.pid, signal.SIGINT)
            assert "goes on to its end there" in first.stdout.read()
            assert "Another deploy or rollback" in laptop.fails("deploy", "production")
            assert "Another deploy or rollback" in laptop.fails("rollback")
        finally:
            (laptop.server / "go").touch()
    log = laptop.server / ".deploy/last.log"
    wait_until(lambda: "was taken back" in log.read_text(), log.read_text)
    assert (events(laptop.server), Server(laptop.server).unfinished) == (["check", "smoke", "smoke"], [])
    wait_until(lambda: not list(laptop.server.glob(".deploy/upload*")), "the upload to be removed")


def test_a_server_deploys_to_its_workers(laptop, sshd):
    settings = "DEPLOY_HOST=a\nDEPLOY_WORKERS=b\nCOMPOSE_PROFILES=gateway\nDEPLOY_GATEWAY=a"
    laptop.commit({"targets/production.env": settings})
    laptop.succeeds("deploy", "production")
    laptop.commit({"dags/orders.py": "two"})
    laptop.succeeds("deploy", "production")
    worker = sshd.home / "airflow-production-worker"
    assert ((worker / "dags/orders.py").read_text(), events(worker)) == ("two", ["build", "stop", "join:remote"])
    assert not list(worker.rglob(ssh.ORDER))
