"""Things that go wrong. Each function returns once the service is back, with nobody's help where it crashed."""

import os
import subprocess
import time

from stackctl import docker
from support.waiting import wait_until


def inspect(container, field):
    return docker.run("inspect", f"--format={{{{{field}}}}}", container).stdout.strip()


def crash(stack, service):
    # `docker kill` counts as a manual stop, after which Docker does not restart a container.
    container = stack.control.container(service).id
    pid = inspect(container, ".State.Pid")
    assert int(pid) > 1
    subprocess.run([*([] if os.geteuid() == 0 else ["sudo"]), "sh", "-c", f"kill -9 {pid}"], check=True)
    wait_until(lambda: inspect(container, ".State.Pid") not in (pid, "0"), f"Docker to restart {service}")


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
