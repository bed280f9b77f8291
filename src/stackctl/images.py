"""The base images: pulled, or built from Debian's packages where no registry can be reached."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from stackctl import docker, dotenv
from stackctl.errors import Problem
from stackkit import settings

if TYPE_CHECKING:
    from stackctl.stack import Stack

OFFICIAL = {name: settings.ALL[name].default for name in ("BASE_IMAGE", "POSTGRES_IMAGE", "REDIS_IMAGE")}
LOCAL = {"BASE_IMAGE": "base:trixie", "POSTGRES_IMAGE": "postgres:17", "REDIS_IMAGE": "redis:8"}
HOST_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")


def name(stack: Stack, image: str) -> str:
    return f"{stack.settings.get('IMAGE_PREFIX', 'airflow-stack')}-{image}"


def exists(image: str) -> bool:
    return docker.run("image", "inspect", image, check=False).returncode == 0


def ensure_built(stack: Stack) -> None:
    if not exists(name(stack, "airflow")):
        ensure_bases(stack)
        stack.compose("build", "secrets", stdout=sys.stderr)


def ensure_bases(stack: Stack) -> dict[str, str]:
    """The base images by their settings, each present on this machine."""
    chosen = {}
    for setting, official in OFFICIAL.items():
        image, local = stack.settings.get(setting, official), name(stack, LOCAL[setting])
        if image != local and not exists(image) and (error := _pull(image)):
            if image != official:
                raise Problem(f"{setting} is {image}, which cannot be pulled: {error}")
            _say(f"{image} cannot be pulled ({error}).\nUsing {local}, built from Debian's packages, instead.")
            image = local
        chosen[setting] = image
        if image == local:
            if not exists(local):
                _build(stack, setting, local, chosen["BASE_IMAGE"])
            dotenv.remember(stack.root, {setting: local}, "Built here, because no registry could be reached.")
    return chosen


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def _pull(image: str) -> str:
    _say(f"Pulling {image}")
    done = docker.run("pull", "--quiet", image, check=False)
    return done.stderr.strip().rpartition(": ")[2] or "no reason given" if done.returncode else ""


def _build(stack: Stack, setting: str, tag: str, base: str) -> None:
    _say(f"Building {tag}")
    if setting != "BASE_IMAGE":
        folder = stack.root / "standins/base"
        recipe = folder / f"{setting.removesuffix('_IMAGE').lower()}.Dockerfile"
        docker.run(
            "build",
            "--quiet",
            f"--tag={tag}",
            f"--build-arg=BASE_IMAGE={base}",
            f"--file={recipe}",
            str(folder),
        )
        return
    _install_mmdebstrap()
    # The host's certificates come along, so that builds work behind a proxy that signs with its own.
    trust = [
        f"--customize-hook=upload {HOST_CERTIFICATES} /usr/local/share/ca-certificates/host.crt",
        '--customize-hook=chroot "$1" update-ca-certificates',
    ]
    with TemporaryDirectory() as temporary:
        archive = f"{temporary}/trixie.tar"
        command = ["mmdebstrap", "--variant=minbase", "--include=ca-certificates", *trust, "trixie", archive]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise Problem("mmdebstrap could not build Debian:\n" + "\n".join(done.stderr.splitlines()[-10:]))
        docker.run("import", archive, tag)


def _install_mmdebstrap() -> None:
    if shutil.which("mmdebstrap"):
        return
    if not shutil.which("apt-get"):
        raise Problem("No registry can be reached. Install mmdebstrap, or set BASE_IMAGE to a Debian 13 image.")
    _say("Installing mmdebstrap")
    apt = [*([] if os.geteuid() == 0 else ["sudo"]), "apt-get", "-qq"]
    subprocess.run([*apt, "update"], stdout=sys.stderr)  # One unreachable source is no reason to stop.
    packages = ["mmdebstrap", "debian-archive-keyring", "uidmap"]
    if subprocess.run([*apt, "install", "-y", *packages], stdout=subprocess.DEVNULL).returncode:
        raise Problem(f"Could not install mmdebstrap. Run: sudo apt-get install {' '.join(packages)}")
