"""CPU and memory of every service but the stand-ins."""

import re
import time
from contextlib import suppress
from pathlib import Path

from stackctl import docker
from stackctl.stack import STANDINS, Stack

CPU = "cat /sys/fs/cgroup/cpu.stat 2> /dev/null || cat /sys/fs/cgroup/cpuacct/cpuacct.usage"


def _counted(stack: Stack) -> list[docker.Container]:
    standins = {service for services in STANDINS.values() for service in services}
    return [each for each in stack.containers() if each.up and each.service not in standins]


def cpu_seconds(stack: Stack) -> dict[str, float]:
    """Since each container began, health probes included."""
    used: dict[str, float] = {}
    for container in _counted(stack):
        first, *rest = docker.run("exec", container.id, "sh", "-c", CPU).stdout.split()
        used[container.service] = int(rest[0]) / 1e6 if first == "usage_usec" else int(first) / 1e9
    return used


def idle_cpu_percent(stack: Stack, seconds: float = 60) -> float:
    began, before = time.monotonic(), cpu_seconds(stack)
    time.sleep(seconds)
    elapsed = time.monotonic() - began
    return 100 * (sum(cpu_seconds(stack).values()) - sum(before.values())) / elapsed


def memory_megabytes(stack: Stack) -> float:
    """The least of several looks, so that no health probe counts."""
    looks = []
    for _ in range(5):
        looks.append(_megabytes_now(stack))
        time.sleep(3)
    return min(looks)


def _megabytes_now(stack: Stack) -> float:
    """Proportional set size, which counts a shared page once. Reading it needs root."""
    kilobytes = 0
    for container in _counted(stack):
        for pid in docker.run("top", container.id, "-o", "pid").stdout.split()[1:]:
            with suppress(FileNotFoundError, ProcessLookupError):
                kilobytes += sum(
                    map(int, re.findall(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text()))
                )
    return kilobytes / 1024
