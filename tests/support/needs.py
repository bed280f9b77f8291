"""What a test does when this machine lacks something that it needs."""

import os
import shutil
import subprocess

import pytest


def skip_unless_in_ci(reason):
    """In CI it fails, since nobody would notice the skip."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def compose_1():
    """The command of docker-compose 1.29."""
    version = ["docker-compose", "version", "--short"]
    if not shutil.which("docker-compose") or not subprocess.check_output(version).startswith(b"1.29"):
        skip_unless_in_ci("docker-compose 1.29 is not installed.")
    return "docker-compose"
