"""Things that go wrong. Each function returns once the service is back, with nobody's help where it crashed."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from stackctl import docker
from support.needs import skip_unless_in_ci
from support.waiting import wait_until

SUDO = [] if os.geteuid() == 0 else ["sudo", "-n"]


def inspect(container, field):
    return docker.run("inspect", f"--format={{{{{field}}}}}", container).stdout.strip()


def killable_pid(stack, service):
    """The service's main process. Under Docker Desktop or a remote engine, that number is another process here."""
    container = stack.control.container(service).id
    pid = inspect(container, ".State.Pid")
    cgroup = Path("/proc", pid, "cgroup")
    if not cgroup.exists() or container not in cgroup.read_text():
        skip_unless_in_ci("The containers' processes are not on this machine, so they cannot be crashed.")
    if SUDO and (not shutil.which("sudo") or subprocess.run([*SUDO, "true"], capture_output=True).returncode):
        skip_unless_in_ci("Crashing a container needs root, or sudo without a password.")
    return pid


def crash(stack, service):
    # `docker kill` counts as a manual stop, after which Docker does not restart a container.
    container, pid = stack.control.container(service).id, killable_pid(stack, service)
    subprocess.run([*SUDO, "sh", "-c", f"kill -9 {pid}"], check=True)
    wait_until(lambda: inspect(container, ".State.Pid") not in (pid, "0"), f"Docker to restart {service}")


def power_loss(stack):
    """Every process ends at once, and the services come back in no order."""
    services = [
        each
        for each in stack.control.containers()
        if each.up and inspect(each.id, ".HostConfig.RestartPolicy.Name") == "unless-stopped"
    ]
    pids = {each.id: killable_pid(stack, each.service) for each in services}
    subprocess.run([*SUDO, "sh", "-c", f"kill -9 {' '.join(pids.values())}"], check=True)
    for container, pid in pids.items():
        wait_until(lambda: inspect(container, ".State.Pid") not in (pid, "0"), "Docker to restart every service")


def hang(stack, service, meanwhile=lambda: None):
    """Freeze the service's process. Its container stays up, so only its health check can help."""
    container = stack.control.container(service).id
    pid = inspect(container, ".State.Pid")
    stack.exec(service, "sh", "-c", 'kill -STOP "$(cat /tmp/service.pid)"')
    meanwhile()
    wait_until(lambda: inspect(container, ".State.Pid") not in (pid, "0"), f"{service} to be restarted", 420, 2)


def take_away(stack, service, seconds):
    docker.run("kill", stack.control.container(service).id)
    time.sleep(seconds)  # The outage itself.
    stack.restart(service)


def empty_redis(stack):
    flush = "REDISCLI_AUTH=$(cat /run/secrets/redis/password) redis-cli flushall"
    assert stack.exec("redis", "sh", "-c", flush).stdout.strip() == "OK"


def redis_comes_and_goes(stack):
    for _ in range(3):
        container = stack.control.container("redis").id
        wait_until(lambda: "Ready to accept" in docker.run("logs", "--tail=3", container).stdout, "Redis")
        take_away(stack, "redis", 30)


def cut_off_worker(stack):
    network, container = f"{stack.control.project}_default", stack.control.container("airflow-worker").id
    docker.run("network", "disconnect", network, container)
    time.sleep(90)  # Long enough to be given up for dead.
    docker.run("network", "connect", "--alias=airflow-worker", network, container)


def down_and_up(stack):
    stack.compose("down")
    stack.compose("up", "--detach")
