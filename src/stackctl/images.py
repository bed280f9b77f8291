"""The base images: pulled, or built from Debian's packages where no registry can be reached."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from stackctl import docker, dotenv, product
from stackctl.errors import Problem
from stackkit import settings

SERVERS = ("POSTGRES_IMAGE", "REDIS_IMAGE")
OFFICIAL = {name: settings.ALL[name].default for name in ("BASE_IMAGE", *SERVERS)}
LOCAL = {"BASE_IMAGE": "base:trixie", "POSTGRES_IMAGE": "postgres:17", "REDIS_IMAGE": "redis:8"}
HOST_CERTIFICATES = Path("/etc/ssl/certs/ca-certificates.crt")
# As in the official image: packages install without their manuals and without waiting for the disk.
SLIM = [
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "info", "locale", "man")),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    '--aptopt=Acquire::Languages "none"; Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";',
]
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


def ensure_bases(
    stack: Deployment, *, refresh: bool = False, meanwhile: Callable[[], None] = lambda: None
) -> dict[str, str]:
    """The base images by their settings, each present on this machine. `meanwhile` may build on BASE_IMAGE."""
    chosen = {"BASE_IMAGE": _ensure(stack, "BASE_IMAGE", refresh)}
    _remember(stack, chosen)
    with ThreadPoolExecutor() as pool:
        servers = {each: pool.submit(_ensure, stack, each, refresh, chosen["BASE_IMAGE"]) for each in SERVERS}
        meanwhile()
    chosen |= {setting: image.result() for setting, image in servers.items()}
    _remember(stack, chosen)
    return chosen


def _ensure(stack: Deployment, setting: str, refresh: bool, base: str = "") -> str:
    official, local = OFFICIAL[setting], name(stack, LOCAL[setting])
    image = stack.settings.get(setting, official)
    if image != local and (refresh or not exists(image)) and (error := pull(image)):
        if image != official or exists(image) or not UNREACHABLE.search(error):
            raise Problem(f"{setting} is {image}, which cannot be pulled: {error}")
        _say(f"No registry can be reached, so {setting} becomes {local}, built from Debian's packages. {WAY_BACK}")
        image = local
    if image == local and (refresh or not exists(local)):
        _build(setting, local, base)
    return image


def _remember(stack: Deployment, chosen: dict[str, str]) -> None:
    for setting, image in chosen.items():
        if image == name(stack, LOCAL[setting]):
            dotenv.remember(stack.root, {setting: image}, f"Built here: no registry could be reached. {WAY_BACK}")


def _say(message: str) -> None:
    sys.stderr.write(f"{message}\n")  # In one piece, beside other threads.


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
        command = ["mmdebstrap", "--variant=minbase", "--include=ca-certificates", *SLIM, *trust, "trixie", archive]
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
