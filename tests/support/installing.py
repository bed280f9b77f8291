"""Builds this project's package and installs it outside the checkout, with no network."""

import os
import subprocess
import sys

from support.isolation import ROOT, without_settings

RELEASE_0_1 = "1b0882d"


def run(*command, cwd, check=True):
    environment = without_settings({name: value for name, value in os.environ.items() if name != "PYTHONPATH"})
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert not check or done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done


def build_wheel(source, folder):
    """Through the sdist, as `python -m build` does by default."""
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, source, cwd=source)
    return next(folder.glob("*.whl"))


def install(package, folder):
    """Into a new virtual environment. Returns its `stack` command."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    options = ["--no-cache", "--no-build-isolation", "--python", folder / "bin/python"]
    # The build of a git URL borrows this environment's hatchling.
    borrowed = os.pathsep.join(path for path in sys.path if path.endswith("site-packages"))
    installer = [sys.executable, "-m", "uv", "pip", "install", *options, package]
    run("env", f"PYTHONPATH={borrowed}", *installer, cwd=folder)
    return folder / "bin/stack"


def commit(folder):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "All"]):
        run("git", *command, cwd=folder)


def clone_of_0_1(folder):
    run("git", "clone", "--no-checkout", ROOT, folder, cwd=ROOT)
    run("git", "checkout", "-B", "installed", RELEASE_0_1, cwd=folder)
    return folder
