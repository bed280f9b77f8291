"""What an upgrade does to a deployment's files, from release 0.1 and from one release to the next."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from stackctl import product
from stackctl.errors import Problem
from stackctl.scaffold import deployment
from stackctl.upgrade import files, plan
from support.installing import clone_of_0_1, run
from support.isolation import ROOT

pytestmark = pytest.mark.slow


def tree(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def append(path, text):
    path.write_text(path.read_text() + text)


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    return clone_of_0_1(tmp_path_factory.mktemp("release") / "old")


@pytest.fixture
def old(old_release, tmp_path):
    def init(*options):
        run(sys.executable, old_release / "scripts/stack", "init", "pipelines", *options, cwd=tmp_path)
        return tmp_path / "pipelines"

    return init


@pytest.fixture
def new(tmp_path):
    root = tmp_path / "new"
    deployment.write(root, deployment.owners_files("pipelines") | deployment.our_files("pipelines", samples=True))
    return root


@pytest.fixture
def next_release(monkeypatch):
    def release(changes, version="9.0.0"):
        source = {path: content for path, content in (product.files() | changes).items() if content is not None}
        monkeypatch.setattr(product, "files", lambda: source)
        for module in (deployment, plan):
            monkeypatch.setattr(module, "VERSION", version)

    return release


def test_an_unchanged_0_1_deployment_becomes_a_new_one(old):
    root = old("--no-samples")
    (root / "plugins/stackkit/__pycache__").mkdir()
    (root / "plugins/stackkit/__pycache__/days.pyc").touch()
    changes = plan.make(root)
    files.apply(root, changes)
    expected = deployment.owners_files("pipelines") | deployment.our_files("pipelines", samples=False)
    del expected[plan.OVERRIDE]  # Another machine may have one that git ignores, which a pull would overwrite.
    expected[".gitignore"] += b"docker-compose.override.yml\n"
    assert tree(root) == expected
    assert not (root / "plugins/stackkit").exists()
    assert (changes.kept_aside, changes.notes, plan.make(root).write) == ({}, [], {})


def test_windows_line_ends_are_no_edit(old):
    root = old("--no-samples")
    for path in ("Dockerfile", "config/airflow.env", "docker-compose.yml"):
        (root / path).write_bytes((root / path).read_bytes().replace(b"\n", b"\r\n"))
    changes = plan.make(root)
    assert (changes.kept_aside, changes.notes) == ({}, [])


def test_nothing_that_the_owner_wrote_is_lost_and_undo_brings_back_every_byte(old, tmp_path):
    root = old()
    config = root / "config/airflow.env"
    text = config.read_text().replace("PARALLELISM=128", "PARALLELISM=8").replace("MALLOC_ARENA_MAX=2\n", "")
    config.write_text(text + "# Ours\nAIRFLOW__API__INSTANCE_NAME=Finance\n")
    append(root / "requirements/airflow.in", "polars>=1\n")
    append(root / "requirements/airflow.txt", "polars==1.2.3 \\\n    --hash=sha256:abc\n")
    edited = ["Dockerfile", "plugins/stackkit/days.py"]
    kept = ["README.md", "dags/samples/sales/source.py"]
    for path in (*edited, *kept):
        append(root / path, "# Edited\n")
    own = ["dags/mine.py", "plugins/mine.py", "tests/unit/test_mine.py", "docker-compose.override.yml", ".env"]
    for path in (*own, "plugins/stackkit/mine.py"):
        (root / path).write_text("# Mine\n")
    shutil.rmtree(root / "dags/samples/traffic")
    before = tree(root)

    changes = plan.make(root)
    assert tree(root) == before
    files.remember(root, changes, tmp_path / "undo")
    files.apply(root, changes)

    after = tree(root)
    assert after["config/airflow.env"].decode().splitlines()[2:] == [
        *("AIRFLOW__CORE__PARALLELISM=8", "# Ours", "AIRFLOW__API__INSTANCE_NAME=Finance")
    ]
    assert after["requirements/airflow.in"].decode().splitlines()[1:] == ["polars>=1"]
    assert b"polars==1.2.3 \\\n    --hash=sha256:abc\n" in after["requirements/airflow.txt"]
    assert {path: after[path] for path in (*own, *kept)} == {path: before[path] for path in (*own, *kept)}
    assert set(changes.kept_aside) == {*edited, "plugins/stackkit/mine.py"}
    assert all(after[place] == before[path] for path, place in changes.kept_aside.items())
    assert "docker-compose.override.yml" in after[".gitignore"].decode().split()  # It may hold secrets.
    assert not (root / "dags/samples/traffic").exists()
    assert not (root / "dags/samples/customer_segments/history.py").exists()
    assert all(word in " ".join(changes.notes) for word in ("MALLOC_ARENA_MAX", "dags/samples/sales stays", "polars"))

    append(config, "AIRFLOW__CORE__LATER=1\n")
    files.apply(root, files.undoing(root, tmp_path / "undo"))
    assert {path: content for path, content in tree(root).items() if not path.startswith("kept-aside")} == before
    assert "LATER" in (root / "kept-aside/undone/config/airflow.env").read_text()


@pytest.mark.parametrize("written", [0, 3, 12, -1])
def test_an_upgrade_that_is_cut_short_can_be_run_again(old, tmp_path, written):
    root = old("--no-samples")
    append(root / "config/airflow.env", "AIRFLOW__API__INSTANCE_NAME=Finance\n")
    whole = shutil.copytree(root, tmp_path / "whole")
    files.apply(whole, plan.make(whole))
    changes = plan.make(root)
    changes.write = dict(list(changes.write.items())[:written])
    files.apply(root, changes)
    files.apply(root, plan.make(root))
    assert tree(root) == tree(whole)


def test_the_stage_is_the_upgraded_deployment_and_leaves_the_real_one_alone(old):
    root = old()
    (root / "dags/mine.py").write_text("# Mine\n")
    (root.parent / "beside.env").write_text("A=1")
    before = tree(root)
    with files.staged(root, plan.make(root)) as stage:
        assert Path(os.path.normpath(stage / "../beside.env")).read_text() == "A=1"
        assert (stage / "dags/mine.py").exists() and (stage / ".stack/product.tar.gz").exists()
        assert not (stage / "plugins/stackkit").exists()
    assert tree(root) == before


def test_a_strict_umask_hides_nothing_from_airflow(old):
    root = old("--no-samples")
    before = os.umask(0o077)
    try:
        files.apply(root, plan.make(root))
    finally:
        os.umask(before)
    assert [path for path in root.rglob("*") if not path.stat().st_mode & 0o004] == []


def test_from_this_release_to_the_next(new, next_release):
    append(new / "config/airflow.env", "AIRFLOW__API__INSTANCE_NAME=Finance\n")
    append(new / "docker-compose.yml", "# Edited\n")
    append(new / "dags/samples/sales/README.md", "Edited\n")
    (new / "tests/test_dags.py").unlink()
    next_release(
        {
            "config/defaults.env": b"NEW=1\n",
            "dags/samples/sales/source.py": b"# New\n",
            "dags/samples/customers/totals.py": b"# New\n",
            "dags/samples/customers/README.md": None,
            "dags/samples/novel/novel_dag.py": b"# New\n",
        }
    )
    changes = plan.make(new)
    assert set(changes.write) == {
        *("config/defaults.env", "docker-compose.yml", "dags/samples/customers/totals.py"),
        *("requirements/airflow.txt", ".stack/product.tar.gz"),
    }
    assert (changes.remove, list(changes.kept_aside)) == (["dags/samples/customers/README.md"], ["docker-compose.yml"])
    files.apply(new, changes)
    assert run(new / "scripts/stack", "--help", cwd=new).returncode == 0
    assert deployment.Manifest.read(new).version == "9.0.0"


def test_an_older_release_and_a_clone_are_refused(new, old_release, next_release):
    for clone in (ROOT, old_release):
        with pytest.raises(Problem, match="git pull"):
            plan.make(clone)
    next_release({}, "0.1.5")
    with pytest.raises(Problem, match="Install the newer one"):
        plan.make(new)
