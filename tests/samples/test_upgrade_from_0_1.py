"""A deployment that release 0.1 made and filled takes this release."""

import shutil
import sys
from datetime import date

import pytest

from stackctl import images
from stackkit.version import VERSION
from support.containers import image
from support.deployment import Deployment
from support.installing import clone_of_0_1, run
from support.isolation import ROOT
from support.lean import keep_few_samples
from support.sales import assert_invariant, differences, sales_file
from support.waiting import wait_until

pytestmark = pytest.mark.stack

FIRST, SECOND, AWAITED = (date(2015, 6, day) for day in (1, 2, 3))
MINE = """
import cowsay
from airflow.sdk import DAG, Connection, task
from airflow.sdk.configuration import conf

import stackkit

with DAG("mine", **stackkit.daily()):

    @task
    def use_it_all():
        assert (Connection.get("crm").password, conf.get("api", "instance_name")) == ("s3cret", "Finance")
        assert cowsay.__version__ == "6.0"

    stackkit.wait_for("customers") >> use_it_all()
"""
RUNS = "SELECT dag_id, run_id, state, end_date FROM dag_run WHERE logical_date < '2015-06-03' ORDER BY 1, 2"


def filled(root, *, with_a_package):
    """Two days loaded, and on a third three tasks deferred: a sensor for its file, and two links."""
    own = Deployment(
        root,
        source=None,
        IMAGE_PREFIX="airflow-stack-test-old",
        **{setting: image(setting.removesuffix("_IMAGE").lower()) for setting in images.OFFICIAL},
        SAMPLE_DATA="false",
        DATABRICKS_STANDIN="0",
        INTAKE_SETTLE_TIME="1",
        INTAKE_POLL_INTERVAL="3",
        INTAKE_WATCH_INTERVAL="3",
        INTAKE_LONG_PAST="999999999",
    )
    try:
        if with_a_package:
            keep_few_samples(own)
            with (root / "config/airflow.env").open("a") as config:
                config.write("AIRFLOW__API__INSTANCE_NAME=Finance\n")
            own.cli("add-package", "--no-restart", "cowsay<6.1")
        mine = MINE if with_a_package else "\n".join(line for line in MINE.splitlines() if "cowsay" not in line)
        (own.dags / "mine.py").write_text(mine if with_a_package else mine.replace('"Finance"', '""'))
        own.cli("up", timeout=1800)
        own.api.post("/connections", {"connection_id": "crm", "conn_type": "generic", "password": "s3cret"})
        own.files = {day: sales_file(day) for day in (FIRST, SECOND)}
        own.upload_all({f"sales_{day}.csv": content for day, content in own.files.items()})
        for dag_id in ("sales", "customers", "mine"):
            own.pause(dag_id, False)
        own.cli("backfill", "mine", "--from", FIRST, "--to", SECOND, "--upstream")
        own.cli("backup", root / "backups/from-0.1.tar")
        own.waiting = {dag_id: own.trigger(dag_id, AWAITED) for dag_id in ("sales", "customers", "mine")}
        wait_until(lambda: all("deferred" in own.task_states(*each).values() for each in own.waiting.items()), "waits")
        own.before = own.secrets(), own.sql(RUNS, "airflow")
        yield own
    finally:
        own.destroy()


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    return clone_of_0_1(tmp_path_factory.mktemp("release") / "old")


@pytest.fixture(scope="class")
def own(old_release, tmp_path_factory):
    root = tmp_path_factory.mktemp("own") / "pipelines"
    run(sys.executable, old_release / "scripts/stack", "init", root, cwd=root.parent)
    yield from filled(root, with_a_package=True)


def upgrade(own, *options, check=True):
    return run(sys.executable, ROOT / "scripts/stack", "upgrade", *options, cwd=own.root, check=check)


def running(own):
    return {each.id for each in own.control.containers() if each.up}


def correct(own, day, seed):
    own.files[day] = sales_file(day, seed)
    own.upload(f"sales_{day}.csv", own.files[day])
    wait_until(lambda: not differences(own, own.files), lambda: differences(own, own.files)[:3], 240, interval=1)


def assert_whole_and_working(own):
    own.forget_login()
    secrets, runs = own.before
    assert own.secrets().items() >= secrets.items()
    assert_invariant(own, own.files)
    own.files[AWAITED] = sales_file(AWAITED)
    own.upload(f"sales_{AWAITED}.csv", own.files[AWAITED])
    assert [own.finish(*each) for each in own.waiting.items()] == ["success"] * 3
    assert own.sql(RUNS, "airflow") == runs  # The upgrade has run nothing again.
    assert "use_it_all" in own.log("mine", runs[2]["run_id"], "use_it_all")
    correct(own, FIRST, seed=1)


class TestDeployment:
    def test_a_dag_that_does_not_import_refuses_the_upgrade_and_nothing_stops(self, own):
        before = running(own)
        (broken := own.dags / "broken.py").write_text("from stackctl.creating import render\n")
        refused = upgrade(own, "--yes", check=False)
        broken.unlink()
        assert refused.returncode == 1
        assert "broken.py" in refused.stderr
        assert running(own) == before
        assert (own.root / "plugins/stackkit").exists()

    def test_all_is_whole_the_waiting_tasks_resume_and_a_correction_is_followed(self, own):
        assert "AIRFLOW__API__INSTANCE_NAME" in upgrade(own, "--yes").stdout
        assert own.cli("--version").stdout == f"stack {VERSION}\n"
        assert_whole_and_working(own)

    def test_a_backup_of_0_1_restores(self, own):
        own.sql("CREATE TABLE later AS SELECT 1")
        own.api.delete("/connections/crm")
        own.cli("restore", own.root / "backups/from-0.1.tar", "--yes")
        own.forget_login()
        assert own.sql("SELECT to_regclass('later') IS NULL AS gone") == [{"gone": "t"}]
        del own.files[AWAITED]
        # The server still has the correction, which the backup has not seen.
        wait_until(lambda: not differences(own, own.files), lambda: differences(own, own.files)[:3], 240, interval=1)
        assert own.finish("mine", own.trigger("mine", f"{SECOND}T12:00:00Z")) == "success"

    @pytest.mark.long
    def test_undo(self, own):
        if not (own.root / ".stack").exists():
            upgrade(own, "--yes")
        upgrade(own, "--undo", "--yes")
        own.forget_login()
        assert (own.root / "plugins/stackkit").exists()
        own.cli("smoke")
        correct(own, SECOND, seed=2)


@pytest.mark.long
def test_a_clone_is_upgraded_by_git_pull(old_release, tmp_path):
    """To the last commit."""
    root = shutil.copytree(old_release, tmp_path / "clone")
    for own in filled(root, with_a_package=False):
        run("git", "pull", "--ff-only", ROOT, "HEAD", cwd=root)
        own.cli("up", timeout=1800)
        assert list(root.glob("backups/before-upgrade-*.tar"))
        assert_whole_and_working(own)
