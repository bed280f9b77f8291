"""`stack add-package`, with a package index that is a folder."""

import os
import shutil
import subprocess
import sys
import zipfile
from argparse import Namespace

import pytest

from stackctl.commands import add_package
from stackctl.errors import Problem
from stackctl.stack import Stack
from support.isolation import ROOT


@pytest.fixture
def add(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "requirements").mkdir()
    (tmp_path / "requirements/airflow.in").write_text("# Nothing yet, and no line break.")
    (tmp_path / "requirements/dev.in").write_text("-r airflow.in\n")
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
    (tmp_path / "uv.toml").write_text('no-index = true\nno-cache = true\nfind-links = ["."]\n')

    def run(package):
        command = [sys.executable, tmp_path / "scripts/stack", "add-package", "--no-restart", package]
        environment = os.environ | {"UV_CONFIG_FILE": str(tmp_path / "uv.toml")}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done, {path.name: path.read_text() for path in (tmp_path / "requirements").iterdir()}

    return run


def test_a_package_is_locked_and_one_that_cannot_be_changes_nothing(add):
    done, files = add("tiny>=1")
    assert done.returncode == 0, done.stderr
    assert files["airflow.in"].endswith("\ntiny>=1\n")
    assert "tiny==1.0" in files["airflow.txt"] and "tiny==1.0" in files["dev.txt"]
    for package, message in {"tiny>=2": "Nothing was changed", "two words": "is not a package"}.items():
        done, after = add(package)
        assert (done.returncode, after) == (1, files)
        assert message in done.stderr


def test_a_failed_build_changes_nothing(add, tmp_path, monkeypatch):
    def prepare(stack):
        assert "tiny==1.0" in (tmp_path / "requirements/airflow.txt").read_text()
        raise Problem("The build failed")

    _, before = add("tiny")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setattr(add_package, "prepare", prepare)
    with pytest.raises(Problem, match="The build failed\nNothing was changed"):
        add_package.run(Namespace(packages=["tiny>=1"], no_restart=False), Stack(tmp_path))
    assert {path.name: path.read_text() for path in (tmp_path / "requirements").iterdir()} == before
