"""Single containers, for tests that need one real server but no stack."""

import contextlib
import functools
import subprocess
import tempfile
from dataclasses import dataclass

from stackctl import images
from support.deployment import Deployment


def docker(*args, **options):
    done = subprocess.run(["docker", *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == 0, f"docker {' '.join(map(str, args))}:\n{done.stdout}{done.stderr}"
    return done.stdout.strip()


@functools.cache
def image(name):
    """The image "base", "postgres", "redis" or that of a stand-in, as the test stack has it."""
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(folder)
        bases = images.ensure_bases(deployment.control)
        if f"{name.upper()}_IMAGE" in bases:
            return bases[f"{name.upper()}_IMAGE"]
        deployment.compose("build", name)
        return images.name(deployment.control, name)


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
