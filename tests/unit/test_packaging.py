"""The package, installed outside the checkout, writes a deployment that stands by itself."""

import os
import shutil
import sys
import tomllib
import zipfile

import pytest
import yaml

from stackctl import images
from stackctl.scaffold import deployment
from stackctl.stack import Stack
from support.installing import build_wheel, install, run
from support.isolation import ROOT

PRIVATE = [
    *(".env", "config/.env", "docker-compose.override.yml", "backups/nightly.tar", "config/tls.key"),
    *("dags/mine.py", "plugins/__pycache__/old.pyc", "tests/.hypothesis/example", ".venv/pyvenv.cfg"),
]
STANDINS = {"sftp", "sample-data", "databricks"}


def tree(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    assert files
    return {str(path.relative_to(folder)): (path.read_bytes(), os.access(path, os.X_OK)) for path in files}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """This project as a git repository that somebody has used."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)
    for name in PRIVATE:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("# private\n")
    return folder


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    return build_wheel(checkout, tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def command(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("installed") / "venv")


@pytest.fixture
def init(command, tmp_path):
    def write(*options):
        run(command, "init", "My Pipelines", *options, cwd=tmp_path)
        return tmp_path / "My Pipelines"

    return write


def test_the_wheel_holds_nothing_private(wheel):
    names = {name.removeprefix("airflow_stack/") for name in zipfile.ZipFile(wheel).namelist()}
    assert "docker-compose.yml" in names
    assert not names & set(PRIVATE)


def test_the_wheel_a_git_url_and_a_checkout_write_the_same(init, checkout, tmp_path):
    expected = tree(init())
    from_git = install(f"git+{checkout.as_uri()}", tmp_path / "venv")
    for route, launcher in {
        "git": [from_git],
        "checkout": [sys.executable, checkout / "scripts/stack"],
    }.items():
        run(*launcher, "init", f"{route}/My Pipelines", cwd=tmp_path)
        assert tree(tmp_path / route / "My Pipelines") == expected, route


def test_no_part_of_the_project_is_forgotten(checkout):
    committed = {name.split("/")[0] for name in run("git", "ls-files", cwd=checkout).stdout.splitlines()}
    left_out = committed - {part.split("/")[0] for part in deployment.PARTS}
    assert {name for name in left_out if not name.endswith(".md")} <= {"benchmarks", ".github", ".ci"}


def test_a_deployment_is_complete(init):
    root = init()
    files = tree(root)
    assert {"dags/samples/sales/sales_dag.py", "tests/conftest.py", "backups/.gitignore"} <= set(files)
    assert not {"tests/unit/test_packaging.py", "tests/own/test_own_deployment.py"} & set(files)
    assert all(files[f"scripts/{name}"][1] for name in ("stack", "test", "smoke", "lock", "venv"))
    assert set(tomllib.loads((root / "pyproject.toml").read_text())["tool"]) == {"ruff", "mypy", "pytest"}
    assert "backfill" in run(root / "scripts/stack", "--help", cwd=root).stdout
    services = yaml.safe_load((root / "docker-compose.yml").read_text())["services"]
    assert services["secrets"]["image"] == "${IMAGE_PREFIX:-my-pipelines}-airflow"
    assert not any("profiles" in services[name] for name in STANDINS)


def test_without_samples_the_standins_are_off_with_no_env_file(init):
    root = init("--no-samples")
    assert not [name for name in ("dags/samples", "tests/samples", ".env") if (root / name).exists()]
    services = yaml.safe_load((root / "docker-compose.yml").read_text())["services"]
    assert {name for name in services if services[name].get("profiles") == ["standins"]} == STANDINS
    assert services["secrets"]["environment"]["SAMPLE_DATA"] == "${SAMPLE_DATA:-false}"
    assert "](../dags/samples" not in (root / "docs/testing.md").read_text()


def test_the_cli_follows_the_defaults_that_init_wrote(init):
    root = init("--no-samples")
    assert images.name(Stack(root), "airflow") == "my-pipelines-airflow"
    assert not STANDINS & set(Stack(root).services)
    assert "sftp" in Stack(root, {"SFTP_STANDIN": "1"}).services


@pytest.mark.parametrize("target", [".", "notes.txt"])
def test_init_leaves_what_exists_alone(command, tmp_path, target):
    (tmp_path / "notes.txt").write_text("mine")
    done = run(command, "init", target, cwd=tmp_path, check=False)
    assert (done.returncode, tree(tmp_path)) == (1, {"notes.txt": (b"mine", False)})
    assert "not an empty folder" in done.stderr


def test_a_new_pipeline_passes_its_test_and_the_checks(init, command):
    root = init("--no-samples")
    run(command, "new", "orders", cwd=root / "docs")
    assert "1 passed" in run(sys.executable, "-m", "pytest", "--noconftest", "tests/pipelines", cwd=root).stdout
    run(sys.executable, "-m", "ruff", "check", "dags/orders", "tests/pipelines", cwd=root)
    run(sys.executable, "-m", "ruff", "format", "--check", "dags/orders", "tests/pipelines", cwd=root)
