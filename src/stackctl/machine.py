"""Whether this machine can run the stack. Each finding comes with its fix."""

import re
import shutil
import socket
from collections.abc import Iterator
from dataclasses import dataclass

from stackctl import docker
from stackctl.stack import QUIET, Stack

GIB = 2**30


@dataclass(frozen=True)
class Finding:
    subject: str
    what: str
    fix: str = ""  # Empty if all is well.
    fatal: bool = False  # The stack cannot start.


def check(stack: Stack) -> Iterator[Finding]:
    info = docker.run("info", "--format={{.ServerVersion}} {{.MemTotal}} {{.DockerRootDir}}", check=False)
    if info.returncode or len(info.stdout.split()) < 3:
        fix = "Start Docker, and see that your user may use it (the group `docker`)."
        yield Finding("docker", f"The engine does not answer: {info.stderr.strip()}", fix, fatal=True)
        return
    engine, memory, folder = info.stdout.strip().split(maxsplit=2)
    yield _version("docker", engine, (20, 10))
    yield compose_version(stack.compose("version", "--short", **QUIET).stdout, engine)
    enough = int(memory) >= 3.5 * GIB
    yield Finding("memory", f"{int(memory) / GIB:.1f} GiB", "" if enough else "Give Docker at least 4 GiB.")
    yield _disk(folder, stack)
    yield _port(stack)


def compose_version(compose: str, engine: str) -> Finding:
    # Compose 1 reads an image's ContainerConfig, which Docker 26 no longer reports.
    if _numbers(compose) == (1, 29) and _numbers(engine) >= (26, 0):
        what = f"{compose.strip()} cannot recreate containers on Docker {engine} (KeyError: 'ContainerConfig')"
        fix = "Install Compose 2 or later. Until then, run `scripts/stack down` before each `scripts/stack up`."
        return Finding("compose", what, fix)
    return _version("compose", compose, (1, 29))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def _version(subject: str, version: str, oldest: tuple[int, int]) -> Finding:
    numbers = _numbers(version)
    too_old = bool(numbers) and numbers < oldest
    fix = f"Upgrade to {oldest[0]}.{oldest[1]} or later." if too_old else ""
    return Finding(subject, version.strip(), fix, fatal=too_old)


def _disk(docker_folder: str, stack: Stack) -> Finding:
    try:
        free = min(shutil.disk_usage(folder).free for folder in (docker_folder, stack.root))
    except OSError:  # Docker Desktop keeps its folder in a virtual machine.
        free = shutil.disk_usage(stack.root).free
    fix = "" if free >= 5 * GIB else "Free at least 5 GiB. `docker system df` shows what Docker holds."
    return Finding("disk", f"{free / GIB:.0f} GiB free", fix)


def _port(stack: Stack) -> Finding:
    port = stack.settings.get("AIRFLOW_PORT", "8080")
    if not port.isdecimal() or not 0 < int(port) < 65536:
        return Finding("port", f"AIRFLOW_PORT is {port!r}.", "Set it to a number such as 8080.", fatal=True)
    if not any(int(port) in container.ports.values() for container in stack.containers()):
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                probe.bind(("127.0.0.1", int(port)))
            except PermissionError:
                pass  # Docker may use a low port although we may not.
            except OSError:
                return Finding("port", f"{port} is in use.", "Set AIRFLOW_PORT to a free port.", fatal=True)
    return Finding("port", port)
