"""Imports run one way, and Airflow loads the files that it should and no others."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE_FOLDERS = ["src", "dags", "tools", "config", "standins", "tests", "benchmarks"]
OURS = {"stackkit", "stackops", "stackctl", "samples", "maintenance", "support"}


def imports(*folders):
    """Each file under those folders with each dotted name that it imports, also inside functions."""
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    assert files, f"There is no Python file in {folders}."
    for file in files:
        path = file.relative_to(ROOT)
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(path.parts[1:-1]))
                yield from ((path, f"{module}.{alias.name}") for alias in node.names)


def top(name):
    return name.partition(".")[0]


@pytest.mark.parametrize(
    ("folder", "allowed"),
    [
        ("src/stackkit", {"stackkit"}),
        ("src/stackops", {"stackkit", "stackops"}),
        ("dags", {"stackkit", "samples", "maintenance"}),
        ("standins", set()),
    ],
)
def test_imports_run_one_way(folder, allowed):
    assert [(path, name) for path, name in imports(folder) if top(name) in OURS - allowed] == []


def test_the_cli_needs_only_the_standard_library():
    allowed = {"stackctl", *sys.stdlib_module_names} - {"tomllib"}  # That one is not in Python 3.10.
    shared = ("stackkit.settings", "stackkit.version")
    found = imports("src/stackctl", "src/stackkit/settings")
    assert [(path, name) for path, name in found if top(name) not in allowed and not name.startswith(shared)] == []


def test_the_samples_can_be_deleted():
    users = {path for path, name in imports(*SOURCE_FOLDERS) if top(name) == "samples"}
    assert [path for path in users if path.parts[:2] not in {("dags", "samples"), ("tests", "samples")}] == []


def test_only_a_twins_file_imports_a_dag_file():
    importers = {
        path
        for path, name in imports("dags", "src")
        if top(name) in {"samples", "maintenance"} and any(part.endswith("_dag") for part in name.split("."))
    }
    assert [path for path in importers if "create_test_dag" not in (ROOT / path).read_text()] == []


def test_a_pipeline_imports_only_its_own_folder():
    crossing = [
        (path, name)
        for path, name in imports("dags")
        if top(name) in {"samples", "maintenance"}
        and not f"{name}.".startswith(".".join(path.parts[1:-1][:2]) + ".")
        and "twins" not in path.parts  # A twin is made of another folder's DAG.
    ]
    assert crossing == []


LOAD = """
import json, sys
from pathlib import Path
from airflow import plugins_manager, settings
from airflow.dag_processing.dagbag import BundleDagBag

bag = BundleDagBag(bundle_path=Path(settings.DAGS_FOLDER))
Path(sys.argv[1]).write_text(json.dumps({
    "dags": sorted(bag.dags),
    "parsed": sorted(Path(file).name for file in bag.file_last_changed),
    "errors": bag.import_errors | plugins_manager.get_import_errors(),
    "plugins": sorted(plugin["name"] for plugin in plugins_manager.get_plugin_info()),
}))
"""


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """What Airflow loads with the stack's settings, our ignore files, and a few files of a user's."""
    dags = tmp_path_factory.mktemp("dags")
    (dags / "team").mkdir()
    (dags / "kit.py").write_text("from airflow.sdk import DAG\nmake = DAG\n")
    (dags / "etl.py").write_text("from kit import make\nit = make('etl')\n")
    (dags / "team/Nightly-Load.py").write_text("from kit import make\nit = make('nightly')\n")
    ours = [name for name in ("maintenance", "samples") if (ROOT / "dags" / name).exists()]
    for name in ours:
        (dags / name).mkdir()
        (dags / name / "cleanup.py").write_text(f"from kit import make\nit = make('{name}')\n")
        if (ignore_file := ROOT / "dags" / name / ".airflowignore").exists():
            shutil.copy(ignore_file, dags / name)
            for listed in re.findall(r"(?m)^/(.+)", ignore_file.read_text()):
                (helper := dags / name / listed).parent.mkdir(parents=True, exist_ok=True)
                helper.write_text("raise RuntimeError('airflow parsed a helper of this dag')\n")

    lines = (ROOT / "config/defaults.env").read_text().splitlines()
    settings = dict(line.split("=", 1) for line in lines if line and not line.startswith("#"))
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW__")}
    places = {"AIRFLOW__CORE__DAGS_FOLDER": dags, "AIRFLOW__CORE__PLUGINS_FOLDER": ROOT / "plugins"}
    command = [sys.executable, "-c", LOAD, result := dags / "result.json"]
    done = subprocess.run(command, env=inherited | settings | places, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(result.read_text()) | {"ours": ours}


def test_a_dag_file_needs_no_special_name_or_word(loaded):
    assert loaded["errors"] == {}
    assert loaded["dags"] == sorted(["etl", "nightly", *loaded["ours"]])


def test_helpers_in_our_folders_are_not_parsed(loaded):
    assert set(loaded["parsed"]) == {"kit.py", "etl.py", "Nightly-Load.py", "cleanup.py"}


def test_airflow_finds_our_plugins_by_their_entry_points(loaded):
    assert {"stackkit", "stackops"} <= set(loaded["plugins"])
