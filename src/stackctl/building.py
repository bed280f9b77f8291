"""Builds the images of services side by side, and says how far each has got."""

import os
import re
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from tempfile import TemporaryDirectory

from stackctl import docker
from stackctl.errors import Problem
from stackctl.stack import Stack

REPORT_EVERY = 10
STEP = re.compile(r"(?m)^(?:Step |#\d+ \[[^]]*?)(\d+)/(\d+)|^#\d+ exporting ")


def build(stack: Stack, services: Sequence[str], *, refresh: bool = False) -> None:
    """With `refresh`, nothing is taken from the build cache."""
    began, options = time.monotonic(), ["--no-cache"] if refresh else []
    with TemporaryDirectory() as folder, ThreadPoolExecutor(_at_once(stack)) as pool:
        logs = {service: Path(folder, service) for service in services}
        builds = {service: pool.submit(_build, stack, [*options, service], log) for service, log in logs.items()}
        try:
            while wait(builds.values(), REPORT_EVERY).not_done:
                steps = [
                    f"{'airflow' if service == 'secrets' else service}: {progress(_read(logs[service]))}"
                    for service, each in builds.items()
                    if each.running()
                ]
                print(f"  {time.monotonic() - began:3.0f} s  {', '.join(steps)}", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)  # After Ctrl-C.
        for service, each in builds.items():
            if not each.result():
                raise Problem("The build failed:\n" + "\n".join(_read(logs[service]).splitlines()[-30:]))


def progress(log: str) -> str:
    """From what BuildKit or the older builder has printed."""
    if not (steps := STEP.findall(log)):
        return "starting"
    step, of = steps[-1]
    return f"step {step} of {of}" if step else "saving the image"


def _at_once(stack: Stack) -> int:
    """Only BuildKit makes a step once when several builds begin with it."""
    is_compose_1 = docker.compose_command(stack.settings) == ["docker-compose"]
    return 1 if is_compose_1 or os.environ.get("DOCKER_BUILDKIT") == "0" else 4


def _build(stack: Stack, arguments: list[str], log: Path) -> bool:
    with log.open("wb") as file:
        return stack.compose("build", *arguments, check=False, stdout=file, stderr=subprocess.STDOUT).returncode == 0


def _read(log: Path) -> str:
    return log.read_text(errors="replace") if log.exists() else ""
