"""Starting the stack and waiting until it works, and taking it down for a restart."""

import subprocess
import time
from datetime import datetime, timezone

from stackctl import docker, images, rehearsal
from stackctl.errors import Problem
from stackctl.stack import PROFILES, QUIET, STANDINS, Stack

PATIENCE = 600
CONTENTS = "/etc/stack-contents"  # Digests that the Dockerfile writes. An image's id can change when nothing has.
# A folder's time shows that a file in it was deleted.
MOUNTED = ("plugins/**/*.py", "plugins/**", "config/*.env", "config/**/*.py", "dags/**/migrations/*.sql")


def start(stack: Stack, workers: int | None = None) -> None:
    """Without `workers`, a stack that runs several keeps them."""
    if not workers and (count := sum(each.up for each in _workers(stack))) > 1:
        workers = count
    scale = [f"--scale=airflow-worker={workers}"] if workers else []
    if running := _running_airflow(stack):
        changes = _changes(stack, running)
        rehearsal.rehearse(stack, airflow=bool(changes), dags="product" in changes)
        if changes:
            print("The code or its configuration has changed. Stopping Airflow, once running tasks have ended")
            stop_airflow(stack)
    remove_switched_off(stack)
    before = {each.id for each in stack.containers() if each.up}
    print("Starting, and preparing the databases")
    arguments = ["up", "--detach", "--no-build", *scale]
    done = stack.compose(*arguments, check=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    _raise_if_set_up_failed(stack)
    if done.returncode:
        raise Problem("Compose could not start the stack:\n" + "\n".join(done.stdout.splitlines()[-10:]))
    containers = stack.containers()
    for init in (each for each in containers if each.service == "airflow-init"):
        _say_what_was_declared(init)
    for said in (each.log(1) for each in containers if each.service == "secrets"):
        if said.startswith("Secrets changed"):
            _restart_for(said.partition(":")[2].split(), [each for each in containers if each.id in before])
    wait_until_healthy(stack)


def _restart_for(shares: list[str], containers: list[docker.Container]) -> None:
    only_airflow = set(shares) <= {"control", "runtime", "worker"}
    outdated = [
        each
        for each in containers
        if each.service.startswith(("airflow-", "flower")) or not (only_airflow or each.service == "postgres")
    ]
    if outdated:
        print("Restarting the services, because secrets changed")
        # With new variables alone, running tasks can still finish, and for that they need the API server.
        if only_airflow and (workers := [each.id for each in outdated if each.service == "airflow-worker"]):
            docker.run("stop", *workers)
        docker.run("restart", *(each.id for each in outdated))


def _say_what_was_declared(init: docker.Container) -> None:
    started = docker.run("inspect", "--format={{.State.StartedAt}}", init.id).stdout.strip()
    for line in docker.run("logs", f"--since={started}", init.id).stdout.splitlines():
        if line.startswith("config/airflow_settings.yaml: "):
            print(f"  {line}")


def take_down(stack: Stack) -> int:
    """Remove the containers, and return the number of workers to start again with."""
    workers = worker_count(stack)
    stop_airflow(stack)
    stack.compose("down", "--remove-orphans", **QUIET)
    return workers


def worker_count(stack: Stack) -> int:
    """Stopped ones count."""
    return len(_workers(stack)) or 1


def stop_airflow(stack: Stack) -> None:
    """The workers first: the tasks that they finish need all the rest."""
    running = _running_airflow(stack)
    for services in ({"airflow-worker"}, {each.service for each in running} - {"airflow-worker"}):
        if containers := [each.id for each in running if each.service in services]:
            docker.run("stop", *containers)


def remove_switched_off(stack: Stack) -> None:
    """Compose leaves the services of a profile running, and their ports open, when it is no longer named."""
    optional = {*PROFILES.values(), *(service for services in STANDINS.values() for service in services)}
    unwanted = optional - set(stack.services)
    for container in stack.containers():
        if container.service in unwanted:
            print(f"Removing {container.service}, which is switched off")
            docker.run("stop", container.id)
            docker.run("rm", container.id)


def _running_airflow(stack: Stack) -> list[docker.Container]:
    return [each for each in stack.containers() if each.up and each.service.startswith(("airflow-", "backup"))]


def _workers(stack: Stack) -> list[docker.Container]:
    return [each for each in stack.containers() if each.service == "airflow-worker"]


def _changes(stack: Stack, running: list[docker.Container]) -> set[str]:
    """What the running services are behind: "product", "packages", or mounted "files", which Compose cannot see."""
    starts = docker.run("inspect", "--format={{.State.StartedAt}}", *(each.id for each in running)).stdout.split()
    mounted = [path for pattern in MOUNTED for path in stack.root.glob(pattern) if "__pycache__" not in path.parts]
    edited = datetime.fromtimestamp(max(path.stat().st_mtime for path in mounted), timezone.utc).isoformat()
    return image_changes(stack) | {"files" for started in starts if started < edited}


def image_changes(stack: Stack) -> set[str]:
    """In what the image that was last built differs from those that Airflow is running on."""
    if not (running := _running_airflow(stack)):
        return set()
    built = docker.run("run", "--rm", "--entrypoint=cat", images.name(stack, "airflow"), CONTENTS).stdout.splitlines()
    changes = set()
    facts = docker.run("inspect", "--format={{.Image}} {{.Id}}", *(each.id for each in running))
    for container in dict(map(str.split, facts.stdout.splitlines())).values():
        present = docker.run("exec", container, "cat", CONTENTS, check=False).stdout.splitlines()
        changes |= {line.split()[0] for line in built if line not in present}
    return changes


def wait_until_healthy(stack: Stack) -> None:
    began = time.monotonic()
    reported: set[str] = set()
    while True:
        states = stack.states()
        waiting = {service: state for service, state, fine in states if not fine}
        for service in sorted({service for service, _, _ in states} - set(waiting) - reported):
            print(f"  {service} is ready")
            reported.add(service)
        if not waiting:
            return
        _raise_if_set_up_failed(stack)
        if time.monotonic() - began > PATIENCE or ("unhealthy" in waiting.values() and time.monotonic() - began > 120):
            logs = [f"--- {each.service} is {each.state}\n{each.log()}" for each in stack.containers() if not each.fine]
            raise Problem("\n".join([*logs, f"Not healthy: {', '.join(waiting)}. Try: scripts/stack doctor"]))
        time.sleep(1)


def _raise_if_set_up_failed(stack: Stack) -> None:
    by_service = {each.service: each for each in stack.containers()}
    for service in docker.ONE_SHOT:
        if service in by_service and by_service[service].state == "failed":
            log = by_service[service].log(25)
            raise Problem(f"The start was stopped by {service}:\n{log}")
