"""Which base images are used. The errors are in the words of Docker's engine."""

import os
import re
import shutil
import subprocess

import pytest
import yaml

from stackctl import building, images
from stackctl.errors import Problem
from stackctl.stack import Stack
from support.isolation import ROOT

NO_REGISTRY = 'Error response from daemon: Get "https://registry.example/v2/": dial tcp: lookup: no such host'
RATE_LIMIT = "Error response from daemon: toomanyrequests: You have reached your unauthenticated pull rate limit."


@pytest.fixture
def bases(tmp_path, monkeypatch):
    def ensure(error):
        monkeypatch.setattr(images, "exists", lambda image: image.startswith("airflow-stack-"))
        monkeypatch.setattr(images, "pull", lambda _: error)
        return images.ensure_bases(Stack(tmp_path))

    return ensure


def test_p2_a_rate_limit_pins_nothing(bases, tmp_path):
    with pytest.raises(Problem, match="rate limit"):
        bases(RATE_LIMIT)
    assert not (tmp_path / ".env").exists()


def test_p2_with_no_registry_the_images_are_our_own_and_the_way_back_is_written_down(bases, tmp_path):
    assert bases(NO_REGISTRY)["REDIS_IMAGE"] == "airflow-stack-redis:8"
    assert "use the official image again" in (tmp_path / ".env").read_text()


def test_p2_sudo_is_never_run(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: name == "apt-get")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(subprocess, "run", lambda *args, **_: pytest.fail(f"It ran {args}"))
    with pytest.raises(Problem, match="sudo apt-get install mmdebstrap"):
        images._install_mmdebstrap()


@pytest.mark.parametrize("file", ["docker-compose.yml", "remote-worker/docker-compose.yml"])
def test_p8_each_image_is_built_by_one_service_and_selinux_can_read_each_folder(file):
    services = yaml.safe_load((ROOT / file).read_text())["services"].values()
    built = [service["image"] for service in services if "build" in service]
    assert len(built) == len(set(built)) > 1
    confined = [service for service in services if "label:disable" not in service.get("security_opt", ())]
    mounts = {mount for service in confined for mount in service.get("volumes", ())}
    folders = {mount for mount in mounts if mount.startswith((".", "${BACKUP_DIR", "${INCOMING_DIR"))}
    assert folders
    assert [mount for mount in folders if not mount.endswith((":z", ",z"))] == []


@pytest.mark.parametrize(
    ("log", "said"),
    [
        ("", "starting"),
        ("#4 [secrets  1/11] FROM base\n#7 [secrets  3/11] RUN apt-get\n#7 6.8 Get:1 [2/3 kB]\n", "step 3 of 11"),
        ("#9 [sftp stage-1 2/8] RUN true\n#20 exporting layers\n", "saving the image"),
        ("Step 1/9 : ARG BASE_IMAGE\nStep 4/9 : RUN pip install\n ---> Running in 0a1b\n", "step 4 of 9"),
    ],
)
def test_the_progress_of_a_build_is_read_from_either_builder(log, said):
    assert building.progress(log) == said


def test_the_images_share_their_first_step():
    files = ["Dockerfile", "standins/sftp/Dockerfile", "standins/databricks/Dockerfile"]
    assert len({re.search(r"(?s)\nRUN .*?\n\n", (ROOT / file).read_text())[0] for file in files}) == 1
