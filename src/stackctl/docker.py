"""Docker itself: containers by their Compose labels, which works alike under every version of Compose."""

import functools
import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stackctl.errors import Problem

ONE_SHOT = ("secrets", "airflow-init")


def run(*args: str, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    if not shutil.which("docker"):
        raise Problem("Docker is not installed: see https://docs.docker.com/engine/install/")
    done = subprocess.run(["docker", *args], capture_output=True, text=True, **options)
    if check and done.returncode:
        raise Problem(f"docker {args[0]} failed: {done.stderr.strip()}")
    return done


def compose_command(settings: Mapping[str, str]) -> list[str]:
    return settings.get("COMPOSE_COMMAND", "").split() or list(_installed_compose())


@functools.cache
def _installed_compose() -> tuple[str, ...]:
    if run("compose", "version", check=False).returncode == 0:
        return ("docker", "compose")
    if shutil.which("docker-compose"):
        return ("docker-compose",)
    raise Problem("Docker Compose is not installed: see https://docs.docker.com/compose/install/")


@dataclass(frozen=True)
class Container:
    id: str
    service: str
    state: str  # healthy, starting, unhealthy, running (no health check), done, failed, stopped...
    ports: dict[int, int]

    @property
    def fine(self) -> bool:
        return self.state in ("healthy", "running", "done")

    @property
    def up(self) -> bool:
        return self.state in ("healthy", "running", "starting", "unhealthy")

    def log(self, lines: int = 20) -> str:
        command = ["docker", "logs", f"--tail={lines}", self.id]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout.rstrip()


def containers(project: str) -> list[Container]:
    labels = (f"com.docker.compose.project={project}", "com.docker.compose.oneoff=False")
    fields = '[{{json .ID}},{{json (.Label "com.docker.compose.service")}},{{json .Status}},{{json .Ports}}]'
    listing = run("ps", "--all", *(f"--filter=label={label}" for label in labels), f"--format={fields}")
    found = []
    for identifier, service, status, ports in map(json.loads, listing.stdout.splitlines()):
        published = {int(inside): int(outside) for outside, inside in re.findall(r":(\d+)->(\d+)", ports)}
        found.append(Container(identifier, service, _state(service, status), published))
    return sorted(found, key=lambda container: container.service)


def _state(service: str, status: str) -> str:
    if status.startswith("Up"):
        note = re.search(r"\((?:health: )?(\w+)\)", status)
        return note[1].lower() if note else "starting" if service in ONE_SHOT else "running"
    if status.startswith("Exited"):
        return "stopped" if service not in ONE_SHOT else "done" if "(0)" in status else "failed"
    return status.split()[0].lower()
