"""The base images: pulled, or built from Debian's packages where no registry can be reached."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from stackctl import docker, dotenv, product
from stackctl.errors import Problem
from stackkit import settings

OFFICIAL = {name: settings.ALL[name].default for name in ("BASE_IMAGE", "POSTGRES_IMAGE", "REDIS_IMAGE")}
LOCAL = {"BASE_IMAGE": "base:trixie", "POSTGRES_IMAGE": "postgres:17", "REDIS_IMAGE": "redis:8"}
HOST_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")
UNREACHABLE = re.compile(
    r"no such host|server misbehaving|name resolution|unreachable|connection refused|timeout", re.I
)
WAY_BACK = "Delete this setting from .env to use the official image again."


class Deployment(Protocol):
    root: Path

    @property
    def settings(self) -> dict[str, str]: ...


def name(stack: Deployment, image: str) -> str:
    return f"{settings.get('IMAGE_PREFIX', stack.settings)}-{image}"


def exists(image: str) -> bool:
    return docker.run("image", "inspect", image, check=False).returncode == 0


def ensure_bases(stack: Deployment, *, refresh: bool = False) -> dict[str, str]:
    """The base images by their settings, each present on this machine."""
    chosen = {}
    for setting, official in OFFICIAL.items():
        image, local = stack.settings.get(setting, official), name(stack, LOCAL[setting])
        if image != local and (refresh or not exists(image)) and (error := pull(image)):
            if image != official or exists(image) or not UNREACHABLE.search(error):
                raise Problem(f"{setting} is {image}, which cannot be pulled: {error}")
            _say(f"No registry can be reached, so {setting} becomes {local}, built from Debian's packages. {WAY_BACK}")
            image = local
        chosen[setting] = image
        if image == local:
            if refresh or not exists(local):
                _build(setting, local, chosen["BASE_IMAGE"])
            dotenv.remember(stack.root, {setting: local}, f"Built here: no registry could be reached. {WAY_BACK}")
    return chosen


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def pull(image: str) -> str:
    """Returns what went wrong, if anything."""
    _say(f"Pulling {image}")
    done = docker.run("pull", "--quiet", image, check=False)
    return done.stderr.strip() or "no reason given" if done.returncode else ""


def _build(setting: str, tag: str, base: str) -> None:
    _say(f"Building {tag}")
    if setting != "BASE_IMAGE":
        folder = product.PROJECT / "standins/base"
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
    packages = ["mmdebstrap", "debian-archive-keyring", "uidmap"]
    advice = f"Building the base image needs mmdebstrap. Run: sudo apt-get install {' '.join(packages)}"
    if os.geteuid() != 0:
        raise Problem(advice)
    _say("Installing mmdebstrap")
    subprocess.run(["apt-get", "-qq", "update"], stdout=sys.stderr)  # One unreachable source is no reason to stop.
    if subprocess.run(["apt-get", "-qq", "install", "-y", *packages], stdout=subprocess.DEVNULL).returncode:
        raise Problem(advice)
