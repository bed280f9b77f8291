"""What a running task and Airflow's DAG processor see when a server switches to another commit."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from celery import Celery, signals

from stackctl.deploy.server import Release, Server
from stackkit.fingerprints import fingerprint
from stackops.airflow_compat import dags_folder
from stackops.airflow_compat.dag_files import DagFiles
from stackops.celery.commits import keep_tasks_to_one
from support.deploying import FILES, write
from support.waiting import wait_until

DAG = """
from airflow.sdk import DAG, task
from include.switched_word import WORD

import switched_helper

with DAG("orders", description=f"{WORD} {switched_helper.WORD}"):
    task(lambda: WORD + switched_helper.WORD, task_id="say")()
"""


@pytest.fixture
def switch(tmp_path):
    server = Server(tmp_path / "server")

    def to(word, more=None):
        modules = dict.fromkeys(("dags/switched_helper.py", "include/switched_word.py"), f"WORD = {word!r}")
        write(upload := tmp_path / word, FILES | {"dags/orders.py": DAG, "dags/helper.py": ""} | modules | (more or {}))
        server.keep(upload, word, ignored="")
        release = Release("production", word, "")
        server.switch(release, server.change(release))
        server.finish([release], "")
        server.prune()

    to("one")
    return to


@pytest.fixture
def home(tmp_path, switch):
    """As the image's entrypoint leaves /opt/airflow."""
    (home := tmp_path / "home").mkdir()
    for name in ("dags", "include"):
        (home / name).symlink_to(tmp_path / "server/.deploy/code/current" / name)
    return home


@pytest.fixture
def as_a_task(home, monkeypatch):
    """Runs a function as a worker's slot runs a task."""
    monkeypatch.syspath_prepend(home)
    monkeypatch.setenv("PYTHONPATH", str(home))
    for signal in (signals.task_prerun, signals.task_postrun):
        monkeypatch.setattr(signal, "receivers", [])
    before, modules = os.environ["AIRFLOW__CORE__DAGS_FOLDER"], set(sys.modules)
    dags_folder.use(str(home / "dags"))
    keep_tasks_to_one()
    yield lambda work: Celery(set_as_current=False).task(work, shared=False).apply().get()
    dags_folder.use(before)
    for name in set(sys.modules) - modules:
        if name.startswith(("include", "switched_")):
            del sys.modules[name]


def folder_of_dags():
    return Path(os.environ["AIRFLOW__CORE__DAGS_FOLDER"])


def word_in_a_child_process():
    code = "from include.switched_word import WORD; print(WORD)"
    return subprocess.check_output([sys.executable, "-B", "-c", code], text=True).strip()


@pytest.mark.slow
def test_a_task_keeps_its_commit_and_the_next_gets_the_new_one(as_a_task, switch, home):
    def overtaken():
        switch("two")
        return DagFiles(folder_of_dags()).dags["orders"].description, word_in_a_child_process()

    assert as_a_task(overtaken) == ("one one", "one")
    assert as_a_task(word_in_a_child_process) == "two"
    assert (folder_of_dags(), os.environ["PYTHONPATH"]) == (home / "dags", str(home))
    switch("three")
    assert {path.name for path in (home / "dags").readlink().parents[1].iterdir()} == {"current", "three"}


@pytest.mark.slow
def test_a_task_and_the_dag_processor_agree_on_a_dags_fingerprint(as_a_task):
    def of_orders():
        return fingerprint(DagFiles(folder_of_dags()).dags["orders"])

    assert as_a_task(of_orders) == of_orders()
    assert "include/switched_word.py" in repr(of_orders())


@pytest.mark.long
def test_the_dag_processor_follows_a_switch_and_a_switch_back(metadata, switch, home, tmp_path):
    settings = {
        "AIRFLOW__CORE__DAGS_FOLDER": str(home / "dags"),
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3000",
        "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "1",  # On the stack, a request for any file does this.
        "AIRFLOW__DAG_PROCESSOR__BUNDLE_REFRESH_CHECK_INTERVAL": "1",
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}:{home}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    log = tmp_path / "log"

    def wait_for(expected):
        def now():
            return dict(metadata.sql("SELECT dag_id, description FROM dag WHERE NOT is_stale"))

        wait_until(lambda: now() == expected, lambda: f"{expected}, not {now()}\n{log.read_text()[-3000:]}", 600)

    command = [sys.executable, "-m", "airflow", "dag-processor"]
    with log.open("w") as out, subprocess.Popen(command, env=os.environ | settings, stdout=out, stderr=out) as process:
        try:
            wait_for({"orders": "one one"})
            switch("two", {"dags/orders.py": DAG + "#", "dags/new.py": DAG.replace('"orders"', '"new"')})
            wait_for({"orders": "two two", "new": "two two"})
            switch("one")
            wait_for({"orders": "one one"})
        finally:
            process.terminate()
    assert metadata.sql("SELECT fileloc FROM dag WHERE dag_id = 'orders'") == [(str(home / "dags/orders.py"),)]
