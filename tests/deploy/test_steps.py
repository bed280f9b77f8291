"""A deploy and a rollback as they run on a server, on real folders and with pretended services."""

import fcntl
import hashlib
import io
import json
import os
import tarfile
import tempfile
from pathlib import Path

import pytest

from stackctl.deploy import server as folders
from stackctl.deploy import services, ssh, steps
from stackctl.deploy.server import Server, shown
from stackctl.errors import Problem
from stackctl.stack import Stack
from support.deploying import FILES, events, pretend, write

TARGET = "targets/production.env"
UPGRADE = {"requirements/airflow.txt": "apache-airflow==3.4.0 \\\n"}
WITH_WORKERS = {TARGET: "DEPLOY_HOST=a\nCOMPOSE_PROFILES=gateway\nGATEWAY_BIND=10.0.0.5\nDEPLOY_WORKERS='b=heavy'\n"}


class Machines:
    def __init__(self, folder):
        self.folder, self.root, self.down = folder, folder / "airflow", set()

    def deploy(self, changes=None, target="production"):
        """The usual files with these changes, of which None removes one. Returns the commit."""
        files = {name: text for name, text in (FILES | (changes or {})).items() if text is not None}
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        order = {"release": {"target": target, "commit": commit, "subject": "Change"}}
        write(upload := self.upload(self.root), files | {ssh.ORDER: json.dumps(order)})
        steps.receive(upload)
        return commit

    def roll_back(self, dry_run=False, restore=False):
        steps.roll_back(self.root, dry_run=dry_run, restore=restore)

    def upload(self, root):
        (root / ".deploy").mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="upload.", dir=root / ".deploy"))

    def send(self, host, folder, target, archive, order):
        if host in self.down:
            return ssh.LOST
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            files = {entry.name: tar.extractfile(entry).read().decode() for entry in tar if entry.isfile()}
        write(upload := self.upload(self.folder / host), files | {ssh.ORDER: json.dumps(order)})
        return steps.receive(upload)

    def text(self, name, host="airflow"):
        return (self.folder / host / name).read_text()

    def snapshot(self):
        paths = (path for path in self.root.rglob("*") if path.is_file() and path.name != "events")
        live = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths if "upload." not in str(path)}
        return live, (self.root / "dags").resolve()


@pytest.fixture
def machines(tmp_path, monkeypatch):
    def in_this_process(work, log, lock):
        try:
            work()
        finally:
            os.close(lock)
        return 0

    pretend(monkeypatch.setattr)
    monkeypatch.setattr(ssh, "outlasting", in_this_process)
    monkeypatch.setattr(ssh, "send", (machines := Machines(tmp_path)).send)
    return machines


@pytest.fixture
def live(machines):
    machines.first = machines.deploy()
    assert events(machines.root) == ["build", "stop", "up", "smoke"]
    return machines


def test_a_first_deploy_makes_a_deployment_with_the_targets_settings(live):
    settings = Stack(live.root).settings
    assert (settings["WORKER_SLOTS"], settings["IMAGE_PREFIX"]) == ("4", "airflow")
    assert "DEPLOY_HOST" not in settings
    assert (live.root / ".env").stat().st_mode & 0o777 == 0o600
    assert "./.deploy/code:/opt/commits/dags:ro,z" in live.text("docker-compose.yml")
    assert (live.text("dags/orders.py"), shown(live.root).commit) == ("one", live.first)
    assert not [path for path in (live.root / ".deploy/code").rglob("*") if path.name in (".env", "targets")]


@pytest.mark.parametrize(
    ("change", "asked"),
    [
        ({"dags/orders.py": "two", "include/a.sql": "", "README.md": "", "tests/test_a.py": ""}, "check smoke"),
        ({"targets/staging.env": "DEPLOY_HOST=other"}, "check smoke"),
        ({TARGET: "DEPLOY_HOST=server\nWORKER_SLOTS=8"}, "build up smoke"),
        ({"docker-compose.override.yml": ""}, "build up smoke"),
        ({"config/airflow_settings.yaml": ""}, "build up smoke"),
        ({"config/airflow.env": "A=1"}, "build stop up smoke"),
        ({"plugins/a.py": ""}, "build stop up smoke"),
        ({"include/a.py": "class Wait(BaseTrigger): ..."}, "build stop up smoke"),
        ({"dags/orders/migrations/001_a.sql": ""}, "build stop up smoke"),
        ({"requirements/airflow.txt": "apache-airflow==3.3.2\npolars==1"}, "build stop up smoke"),
    ],
)
def test_only_what_must_restarts(live, change, asked):
    live.deploy(change)
    assert events(live.root) == asked.split()
    assert all(live.text(name) == text for name, text in change.items())


def test_a_module_that_a_plugin_imports_needs_a_restart(live):
    files = {"plugins/a.py": "from include.b import c", "include/b.py": "c = 1"}
    live.deploy(files)
    for change, asked in (({"include/d.sql": ""}, "check smoke"), ({"include/b.py": "c = 2"}, "build stop up smoke")):
        events(live.root)
        live.deploy(files | change)
        assert events(live.root) == asked.split()


def test_only_changed_files_look_new_in_either_direction(live):
    def times():
        return [(live.root / "dags" / name).stat().st_mtime_ns for name in ("orders.py", "helper.py")]

    before = times()
    live.deploy({"dags/orders.py": "two"})
    after = times()
    live.roll_back()
    assert before[0] < after[0] < times()[0]
    assert before[1] == after[1] == times()[1]


def test_a_refused_commit_changes_nothing(live):
    before = live.snapshot()
    with pytest.raises(Problem, match="refused, and nothing was changed"):
        live.deploy({"dags/BROKEN": "", "plugins/a.py": "", TARGET: "DEPLOY_HOST=a\nWORKER_SLOTS=9"})
    assert live.snapshot() == before
    assert events(live.root) == ["build"]


def test_a_commit_that_fails_the_smoke_test_is_taken_back(live, capsys):
    change = {"dags/FAILS": "", "plugins/a.py": "", "dags/a/migrations/1.sql": "", TARGET: "DEPLOY_HOST=a\nA=1"}
    with pytest.raises(Problem, match=f"taken back. production runs {live.first[:7]}"):
        live.deploy(change)
    assert events(live.root) == ["build", "stop", "up", "smoke", "stop", "up", "smoke"]
    assert not (live.root / "plugins/a.py").exists()
    assert ("A" in Stack(live.root).settings, Stack(live.root).settings["WORKER_SLOTS"]) == (False, "4")
    assert "dags/a/migrations/1.sql" in capsys.readouterr().out
    assert [path.name for path in (live.root / ".deploy/commits").iterdir()] == [live.first]
    live.deploy({"dags/orders.py": "two"})
    assert events(live.root) == ["check", "smoke"]


def test_taking_back_dags_restarts_nothing(live):
    with pytest.raises(Problem, match="taken back"):
        live.deploy({"dags/FAILS": ""})
    assert events(live.root) == ["check", "smoke", "smoke"]


def test_a_first_deploy_that_fails_can_be_followed_by_a_good_one(machines):
    with pytest.raises(Problem, match="refused"):
        machines.deploy({"dags/BROKEN": ""})
    assert not (machines.root / "docker-compose.yml").exists()
    with pytest.raises(Problem, match="no earlier commit"):
        machines.deploy({"dags/FAILS": "", "plugins/a.py": ""})
    with pytest.raises(Problem, match="no earlier commit"):
        machines.roll_back()
    commit = machines.deploy()
    assert [each.commit for each in Server(machines.root).history] == [commit]
    assert not (machines.root / "plugins/a.py").exists()
    assert not (machines.root / "kept-aside").exists()


def test_the_same_commit_again_is_only_tested_unless_the_stack_or_its_secrets_need_more(live):
    live.deploy()
    assert events(live.root) == ["check", "smoke"]
    (live.root / "running").unlink()
    live.deploy()
    assert events(live.root) == ["build", "up", "smoke"]
    (live.root / ".env").write_text(live.text(".env") + "ADMIN_PASSWORD=new\n")
    live.deploy()
    assert events(live.root) == ["build", "up", "smoke"]
    assert len(Server(live.root).history) == 1


def test_each_rollback_goes_one_further_back_and_says_what_stays(live, capsys):
    live.deploy({"dags/orders.py": "two"})
    live.deploy({"dags/orders.py": "three", "dags/a/migrations/1.sql": ""})
    events(live.root), capsys.readouterr()
    before = live.snapshot()
    live.roll_back(dry_run=True)
    assert live.snapshot() == before
    for expected, says_migration in (("two", True), ("one", False)):
        capsys.readouterr()
        live.roll_back()
        said = capsys.readouterr().out
        assert (live.text("dags/orders.py"), events(live.root)) == (expected, ["check", "smoke"])
        assert "orders: 1 run, for 2026-03-01" in said
        assert ("dags/a/migrations/1.sql" in said) == says_migration
    with pytest.raises(Problem, match="no earlier commit"):
        live.roll_back()


def test_an_upgrade_is_only_undone_with_its_backup(live):
    live.deploy(UPGRADE)
    events(live.root)
    with pytest.raises(Problem, match=r"before the upgrade of apache-airflow from 3.3.2 to 3.4.0"):
        live.deploy({"dags/orders.py": "two"})
    with pytest.raises(Problem, match=r"(?s)cannot undo the upgrade.*--restore.*before-upgrade-1.tar"):
        live.roll_back()
    assert events(live.root) == []
    live.roll_back(restore=True)
    assert events(live.root) == ["build", "stop", "restore:before-upgrade-1.tar", "up", "smoke"]


def test_an_upgrade_that_fails_is_taken_back_with_its_backup(live):
    with pytest.raises(Problem, match="taken back"):
        live.deploy(UPGRADE | {"dags/FAILS": ""})
    assert events(live.root)[4:] == ["stop", "restore:before-upgrade-1.tar", "up", "smoke"]


@pytest.mark.parametrize("way_on", ["deploy", "roll_back"])
def test_after_a_power_cut_half_way_either_command_leaves_one_whole_commit(live, monkeypatch, way_on):
    def power_cut(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(folders, "_link", power_cut)
        live.deploy({"plugins/a.py": "", "dags/orders.py": "two"})
    assert (live.root / "plugins/a.py").exists()
    events(live.root)
    getattr(live, way_on)()
    assert events(live.root) == ["build", "stop", "up", "smoke"]
    assert not (live.root / "plugins/a.py").exists()
    assert (live.text("dags/orders.py"), Server(live.root).unfinished) == ("one", [])


def test_the_servers_own_files_survive(machines, capsys):
    own = {"backups/a.tar": "a", "incoming/b.csv": "b", "config/ca.pem": "c"}
    write(machines.root, own | {".env": "ADMIN_PASSWORD='a b'\nWORKER_SLOTS=2"})
    machines.deploy({"backups/.gitignore": "*", "incoming/b.csv": "from git"})
    assert "WORKER_SLOTS is set in the server's .env too" in capsys.readouterr().out
    write(machines.root, {"config/airflow.env": "by hand"})
    machines.deploy({"dags/orders.py": "two"})
    machines.roll_back()
    assert {name: machines.text(name) for name in own} == own
    assert machines.text(".env").startswith("ADMIN_PASSWORD='a b'\nWORKER_SLOTS=2\n# ----")
    assert machines.text(".env").count("WORKER_SLOTS") == 1
    assert (machines.text("kept-aside/config/airflow.env"), machines.text("config/airflow.env")) == ("by hand", "")


def test_a_secret_that_is_added_during_the_build_survives(live, monkeypatch):
    monkeypatch.setattr(services, "stop", lambda _: write(live.root, {".env": live.text(".env") + "TOKEN=a\n"}))
    live.deploy({"plugins/a.py": ""})
    assert Stack(live.root).settings["TOKEN"] == "a"


def test_a_target_can_use_a_secret_of_the_server(live):
    write(live.root, {".env": live.text(".env") + "WORD=secret"})
    live.deploy({TARGET: 'DEPLOY_HOST=a\nAIRFLOW_CONN_CRM="postgres://me:${WORD}@crm"\nNOTE="two\nlines"'})
    settings = Stack(live.root).settings
    assert (settings["AIRFLOW_CONN_CRM"], settings["NOTE"]) == ("postgres://me:secret@crm", "two\nlines")


def test_old_commits_are_pruned_but_not_while_a_task_of_theirs_runs(live, monkeypatch):
    monkeypatch.setattr(folders, "KEPT", 2)
    task = os.open(live.root / ".deploy/code/current", os.O_RDONLY)
    fcntl.flock(task, fcntl.LOCK_SH)
    commits = [live.deploy({"dags/orders.py": str(number)}) for number in range(3)]
    assert {path.name for path in (live.root / ".deploy/code").iterdir()} == {"current", live.first, *commits[1:]}
    os.close(task)
    live.roll_back()
    assert {path.name for path in (live.root / ".deploy").glob("co*/*")} == {"current", commits[1]}


def test_code_that_names_a_fixed_path_is_not_switched_under_its_running_task(machines, monkeypatch):
    monkeypatch.setattr(folders, "TASK_PATIENCE", 0)
    machines.deploy({"dags/helper.py": "open('/opt/airflow/dags/a.sql')"})
    task = os.open(machines.root / ".deploy/code/current", os.O_RDONLY)
    fcntl.flock(task, fcntl.LOCK_SH)
    with pytest.raises(Problem, match=r"(?s)still running.*nothing was changed"):
        machines.deploy()
    os.close(task)
    machines.deploy()
    assert machines.text("dags/helper.py") == "one"


@pytest.mark.parametrize(
    ("change", "target", "cause"),
    [
        ({"targets/staging.env": "DEPLOY_HOST=a"}, "staging", "belongs to the target production"),
        ({TARGET: "DEPLOY_HOST=a\nCOMPOSE_PROJECT_NAME=b"}, "production", "would change from airflow to b"),
        ({TARGET: "DEPLOY_HOST=a\nALERT_URLS=${SLACK}"}, "production", "ALERT_URLS .* .env lacks"),
        ({"docker-compose.yml": "${IMAGE_PREFIX:-other}"}, "production", "holds the deployment ours"),
        ({TARGET: "DEPLOY_HOST=a\nDEPLOY_WORKERS=b"}, "production", "needs gateway"),
        ({"docker-compose.override.yml": "- ./dags/dbt:/dbt"}, "production", "would stay at one commit"),
    ],
)
def test_a_mistake_is_refused(live, change, target, cause):
    before = live.snapshot()
    with pytest.raises(Problem, match=cause):
        live.deploy(change, target)
    assert live.snapshot() == before


def test_a_target_can_be_renamed(live):
    live.deploy({TARGET: None, "targets/prod.env": FILES[TARGET]}, "prod")
    assert (shown(live.root).target, events(live.root)) == ("prod", ["check", "smoke"])


def test_a_deployment_made_by_hand_is_left_alone(machines):
    write(machines.root, {"dags/mine.py": "mine"})
    with pytest.raises(Problem, match="by hand"):
        machines.deploy()
    assert machines.text("dags/mine.py") == "mine"


def test_a_deploy_does_not_begin_during_another_command(live):
    held = Stack(live.root).lock()
    with pytest.raises(Problem, match="Another command"):
        live.deploy({"dags/orders.py": "two"})
    os.close(held)
    assert live.text("dags/orders.py") == "one"


class TestRemoteWorkers:
    @pytest.fixture
    def worker(self, machines):
        machines.deploy(WITH_WORKERS)
        assert events(machines.folder / "b") == ["build", "stop", "join:heavy"]
        return machines.folder / "b"

    def test_they_follow_dags_there_and_back_without_a_restart(self, machines, worker):
        machines.deploy(WITH_WORKERS | {"dags/orders.py": "two", "config/airflow_settings.yaml": ""})
        assert machines.text("dags/orders.py", "b") == "two"
        with pytest.raises(Problem, match="taken back"):
            machines.deploy(WITH_WORKERS | {"dags/orders.py": "three", "dags/FAILS": ""})
        assert machines.text("dags/orders.py", "b") == "two"
        machines.roll_back()
        assert (machines.text("dags/orders.py", "b"), events(worker)) == ("one", [])

    def test_they_join_again_after_a_change_of_plugins_or_settings(self, machines, worker):
        machines.deploy(WITH_WORKERS | {"plugins/a.py": "a"})
        assert (events(worker), machines.text("plugins/a.py", "b")) == (["build", "stop", "stop", "join:heavy"], "a")
        machines.deploy({TARGET: WITH_WORKERS[TARGET] + "STACK_TIMEZONE=Asia/Tokyo", "plugins/a.py": "a"})
        assert events(worker) == ["stop", "join:heavy"]

    def test_one_that_is_down_stops_a_deploy_but_not_a_rollback(self, machines, worker):
        machines.deploy(WITH_WORKERS | {"dags/orders.py": "two"})
        machines.down.add("b")
        with pytest.raises(Problem, match=r"(?s)worker on b could not.*nothing was changed"):
            machines.deploy(WITH_WORKERS | {"dags/orders.py": "three"})
        with pytest.raises(Problem, match="The worker on b does not"):
            machines.roll_back()
        assert (machines.text("dags/orders.py"), machines.text("dags/orders.py", "b")) == ("one", "two")
        machines.down.clear()
        machines.deploy(WITH_WORKERS)
        assert machines.text("dags/orders.py", "b") == "one"

    def test_one_that_is_no_longer_named_leaves(self, machines, worker):
        machines.deploy()
        assert events(worker) == ["leave"]
