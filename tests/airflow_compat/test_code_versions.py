"""The fingerprint's way from a DAG's files into the stored DAG, and into the XComs of a task."""

import json
import os
import subprocess
import sys
import tomllib

import pytest

from support.isolation import ROOT

DAG = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.bash import BashSensor
from airflow.sdk import DAG

with DAG("orders", default_args={"retries": 2}):
    BashSensor(task_id="wait", bash_command="true") >> BashOperator(task_id="load", bash_command="load.sh")
"""
# A task's process calls the same hooks in the same order.
SCRIPT = """
import json, sys, time
from pathlib import Path
from types import SimpleNamespace

from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk.listener import get_listener_manager
from stackops.airflow_compat.dag_files import as_stored
from stackops.pipelines.outline import DagOutline

folder, hook = Path(sys.argv[1]), get_listener_manager().hook

def parse():
    return BundleDagBag(folder / "orders.py", bundle_path=folder, bundle_name="dags-folder").dags["orders"]

def save(name="load.sh", more=""):
    time.sleep(0.02)  # The clock of files is coarse.
    (folder / name).write_text((folder / name).read_text() + more)

def run(task_id, before=int, during=int):
    pushed = []
    hook.on_starting(component=None)
    task = parse().get_task(task_id).prepare_for_execution()
    before()
    instance = SimpleNamespace(id=1, task=task, xcom_push=lambda key, value: pushed.append(key))
    hook.on_task_instance_running(previous_state=None, task_instance=instance)
    during()
    hook.before_stopping(component=None)
    return ["".join(key.removeprefix("stackkit_code_1_").partition("~")[:2]) for key in pushed]

outline = DagOutline.of(as_stored(parse()))
print(json.dumps({
    "files": sorted(outline.files), "version": outline.code, "sensor": run("wait"), "plain": run("load"),
    "saved while it was parsed": run("load", before=save), "saved while it ran": run("load", during=save),
    "a comment in Python": run("load", during=lambda: save("orders.py", "# Why.\\n")),
    "a change in Python": run("load", during=lambda: save("orders.py", "x = 1\\n")),
}))
"""


@pytest.mark.long
def test_the_stored_dag_and_its_tasks_name_the_same_version(tmp_path):
    (dags := tmp_path / "dags").mkdir()
    (dags / "orders.py").write_text(DAG)
    (dags / "load.sh").write_text("echo 1")
    # As installing the product registers it.
    policy = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["airflow.policy"]
    (installed := tmp_path / "policy-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: policy\nVersion: 1\n")
    (installed / "entry_points.txt").write_text(f"[airflow.policy]\nstackkit = {policy['stackkit']}\n")
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'src'}:{tmp_path}", "AIRFLOW__STACKKIT__LINK_TOKEN": "any"}
    done = subprocess.run([sys.executable, "-c", SCRIPT, dags], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    version = found.pop("version")
    edited = [f"{version}~", "stackkit_code_edited"]
    assert found == {
        "files": ["dags/load.sh", "dags/orders.py"],
        "sensor": [],
        "plain": [version],
        "saved while it was parsed": edited,
        "saved while it ran": [version, *edited],
        "a comment in Python": [version],
        "a change in Python": [version, *edited],
    }
