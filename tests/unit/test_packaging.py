"""The package, installed outside the checkout, writes a deployment that stands by itself."""

import os
import shutil
import sys
import zipfile

import pytest
import yaml

from stackctl import docker, images
from stackctl.scaffold import deployment
from stackctl.stack import Stack
from stackkit.version import VERSION
from support.installing import build_wheel, commit, install, run
from support.isolation import ROOT
from support.needs import skip_unless_in_ci

pytestmark = pytest.mark.slow

PRIVATE = [
    *(".env", "config/.env", "docker-compose.override.yml", "backups/nightly.tar", "extras/etc/tls.key"),
    *("dags/mine.py", "dags/samples/__pycache__/old.pyc", "dags/samples/.env", ".venv/pyvenv.cfg"),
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
    commit(folder)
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
    names = {name.removeprefix("stackctl/project/") for name in zipfile.ZipFile(wheel).namelist()}
    assert {"docker-compose.yml", "stackkit/__init__.py", "stackops/plugin.py"} <= names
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


def test_a_deployment_is_thin_and_says_which_files_are_generated(init):
    files = tree(init("--no-samples"))
    assert len(files) <= 30
    generated = {path for path, (content, _) in files.items() if deployment.GENERATED.encode() in content[:200]}
    assert files.keys() - generated == {*deployment.owners_files("any"), ".stack/product.tar.gz"}


def test_a_colleagues_clone_needs_nothing_installed_even_with_autocrlf(init, tmp_path):
    root = init()
    run(root / "scripts/stack", "--version", cwd=root)
    commit(root)
    run("git", "-c", "core.autocrlf=true", "clone", root, "clone", cwd=tmp_path)
    clone = tmp_path / "clone"
    assert b"\r" not in (clone / "scripts/stack").read_bytes()
    assert (clone / "docker-compose.override.yml").exists()
    assert run(sys.executable, "-S", clone / "scripts/stack", "--version", cwd=clone).stdout == f"stack {VERSION}\n"
    assert run("git", "status", "--porcelain", cwd=clone).stdout == ""
    assert "already" in run(clone / "scripts/stack", "upgrade", cwd=clone).stdout


def test_the_installed_command_hands_over_to_the_deployments_own(init, command):
    root = init()
    (root / "scripts/stack").write_text("import sys; print('its own', *sys.argv[1:])")
    assert run(command, "status", "--json", cwd=root / "dags").stdout == "its own status --json\n"


def test_a_deployment_with_the_samples(init):
    root = init()
    files = tree(root)
    assert {"dags/samples/sales/sales_dag.py", "tests/test_dags.py", "backups/.gitignore"} <= set(files)
    assert all(files[f"scripts/{name}"][1] for name in ("stack", "test", "smoke", "lock"))
    assert "](../../../docs" not in (root / "dags/samples/sales/README.md").read_text()
    services = yaml.safe_load((root / "docker-compose.yml").read_text())["services"]
    assert services["secrets"]["image"] == "${IMAGE_PREFIX:-my-pipelines}-airflow"
    assert not any("profiles" in services[name] for name in STANDINS)


def test_without_samples_the_standins_are_off_with_no_env_file(init):
    root = init("--no-samples")
    assert not [name for name in ("dags/samples", "tests/samples", ".env") if (root / name).exists()]
    services = yaml.safe_load((root / "docker-compose.yml").read_text())["services"]
    assert {name for name in services if services[name].get("profiles") == ["standins"]} == STANDINS
    assert services["secrets"]["environment"]["SAMPLE_DATA"] == "${SAMPLE_DATA:-false}"
    assert not any(STANDINS & set(services[name].get("depends_on", ())) for name in services.keys() - STANDINS)
    assert "SALES" not in (root / "docker-compose.yml").read_text() + (root / ".env.example").read_text()


@pytest.mark.servers
@pytest.mark.parametrize("options", [(), ("--no-samples",)])
def test_each_compose_accepts_the_files(init, options):
    root = init(*options)
    if not shutil.which("docker-compose"):
        skip_unless_in_ci("docker-compose is not installed.")
    for compose in (["docker-compose"], docker.compose_command({})):
        assert "airflow-worker" in run(*compose, "config", "--services", cwd=root).stdout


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
    run(command, "new", "orders", cwd=root / "dags")
    tests = [sys.executable, "-m", "pytest", "-o", "pythonpath=dags", "tests/pipelines"]
    assert "1 passed" in run(*tests, cwd=root).stdout
    ruff = ["--config", ROOT / "pyproject.toml", "dags/orders", "tests/pipelines"]
    run(sys.executable, "-m", "ruff", "check", "--ignore=I", *ruff, cwd=root)
    run(sys.executable, "-m", "ruff", "format", "--check", *ruff, cwd=root)
