"""Single containers, for tests that need one real server but no stack."""

import contextlib
import functools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]


def docker(*args, **options):
    done = subprocess.run(["docker", *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"docker {' '.join(map(str, args))}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


@functools.cache
def image(name):
    """The image "postgres", or that of a stand-in, under a tag that only tests use."""
    tag = f"airflow-stack-test/{name}"
    base = ["--build-arg", "BASE_IMAGE=" + os.environ.get("BASE_IMAGE", "scratch-base:trixie")]
    if name == "postgres":
        return "scratch-postgres"
    docker("build", "-q", "-t", tag, *base, ROOT / "standins" / name, env=os.environ | {"DOCKER_BUILDKIT": "0"})
    return tag


@dataclass
class Container:
    id: str

    def port(self, inside):
        return int(docker("port", self.id, inside).splitlines()[0].rpartition(":")[2])

    def exec(self, *command, **options):
        return docker("exec", "-i", self.id, *command, **options)


@contextlib.contextmanager
def container(image, *command, ports=(), env=None, volumes=None, options=()):
    """Run `image` with `ports` published on loopback. `volumes` maps a source to `path[:ro]`."""
    flags = [f"--publish=127.0.0.1::{port}" for port in ports]
    flags += [f"--env={name}={value}" for name, value in (env or {}).items()]
    flags += [f"--volume={source}:{target}" for source, target in (volumes or {}).items()]
    started = Container(docker("run", "--detach", *flags, *options, image, *command))
    try:
        yield started
    finally:
        docker("rm", "--force", "--volumes", started.id)
