"""`stack add-package`, with a package index that is a folder."""

import re
import sys
import zipfile
from argparse import Namespace

import pytest

from stackctl import locking
from stackctl.commands import add_package
from stackctl.errors import Problem
from stackctl.scaffold import deployment
from stackctl.stack import Stack


@pytest.fixture
def add(tmp_path, monkeypatch):
    deployment.write(tmp_path, deployment.owners_files("own") | deployment.our_files("own", samples=False))
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "requirements/airflow.in").write_text("# Nothing yet, and no line break.")
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours/airflow.in").touch()  # The folder has no Airflow to offer.
    monkeypatch.setattr(locking, "OURS", tmp_path / "ours")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    for name in ("tiny", "dbt_tiny"):
        with zipfile.ZipFile(tmp_path / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (tmp_path / "uv.toml").write_text('no-index = true\nno-cache = true\nfind-links = ["."]\n')

    def run(package, restart=False):
        add_package.run(Namespace(packages=[package], no_restart=not restart), Stack(tmp_path))

    return run


def requirements(root):
    return {path.name: path.read_text() for path in (root / "requirements").iterdir()}


def test_a_package_is_locked_and_one_that_cannot_be_changes_nothing(add, tmp_path):
    add("tiny>=1")
    files = requirements(tmp_path)
    assert files["airflow.in"].endswith("\ntiny>=1\n")
    assert "tiny==1.0" in files["airflow.txt"]
    assert str(tmp_path) not in files["airflow.txt"]
    for package, message in {"tiny>=2": "Nothing was changed", "two words": "is not a package"}.items():
        with pytest.raises(Problem, match=message):
            add(package)
        assert requirements(tmp_path) == files


def test_a_dbt_package_goes_into_dbts_own_files(add, tmp_path, monkeypatch):
    for name in ("dbt.in", "dbt.txt"):
        (tmp_path / "ours" / name).write_text("# Ours\n")
    (tmp_path / "ours/airflow.txt").write_bytes((tmp_path / "requirements/airflow.txt").read_bytes())
    monkeypatch.setattr(locking, "OUR_DBT", tmp_path / "ours")
    before = requirements(tmp_path)
    with pytest.raises(Problem, match="Nothing was changed"):
        add("dbt-tiny>=2")
    assert requirements(tmp_path) == before
    add("dbt-tiny")
    after = requirements(tmp_path)
    assert (after.pop("dbt.in"), after.pop("dbt.txt").split()[0]) == ("# Ours\ndbt-tiny\n", "dbt-tiny==1.0")
    assert after == before

    (tmp_path / "requirements.txt").write_text("tiny\n")
    locking.lock(tmp_path, [])
    locked = {name: locking.PIN.findall(requirements(tmp_path)[name]) for name in ("airflow.txt", "dbt.txt")}
    assert locked == {"airflow.txt": ["tiny"], "dbt.txt": ["dbt-tiny"]}


def test_a_failed_build_changes_nothing(add, tmp_path, monkeypatch):
    def prepare(stack):
        assert "tiny==1.0" in (tmp_path / "requirements/airflow.txt").read_text()
        raise Problem("The build failed")

    before = requirements(tmp_path)
    monkeypatch.setattr(add_package, "prepare", prepare)
    with pytest.raises(Problem, match="The build failed\nNothing was changed"):
        add("tiny>=1", restart=True)
    assert requirements(tmp_path) == before


def test_an_upgrade_takes_our_versions_and_keeps_the_owners():
    ours = "apache-airflow==4.0 \\\n    --hash=sha256:new\npandas==3.0\n"
    present = "apache-airflow==3.3 \\\n    --hash=sha256:old\npandas==2.0\npolars==1.0\npolars-runtime==1.0\n"
    pins = locking.preferred_pins(ours, present, "# Mine\npolars\nPandas>=2\n")
    assert re.findall(r"\S+==\S+|sha256:\w+", pins) == [
        *("pandas==2.0", "polars==1.0", "polars-runtime==1.0", "apache-airflow==4.0", "sha256:new")
    ]
