"""The scratch warehouse and the service `airflow-run`, on a stack that is running, stopped or has never started."""

import fcntl
import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stackctl import building, docker, images, preparing
from stackctl.errors import Problem
from stackctl.stack import QUIET, Stack, without_compose_notes

# By its host name: a stand-in's services, each with a command that succeeds once it is ready.
STANDINS = {
    "sftp": {"sftp": "healthcheck", "sample-data": "test -e /run/sample-data.beat"},
    "databricks": {"databricks": "exec 3<>/dev/tcp/127.0.0.1/8000"},
}
START_SECONDS = 120
INTERRUPT_SECONDS = 20


@contextmanager
def turn(stack: Stack) -> Iterator[None]:
    """Runs and twins write to the same tables, so each waits for the others."""
    scripts = os.open(stack.root / "scripts", os.O_RDONLY)  # Any folder will do but that of `Stack.lock`.
    try:
        try:
            fcntl.flock(scripts, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say("Waiting for the `stack run`, `test` or `verify` that is using the scratch warehouse")
            fcntl.flock(scripts, fcntl.LOCK_EX)
        yield
    finally:
        os.close(scripts)


class Loan:
    """Starts single services, and afterwards puts them back as they were."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.before = stack.containers()
        self.started: list[str] = []
        self._lock: int | None = None

    def is_up(self, service: str) -> bool:
        return service in self.started or any(each.service == service and each.up for each in self.before)

    def start_postgres(self) -> None:
        """With the image and the secrets, which a stack that has never started lacks."""
        if self.is_up("postgres"):
            return
        self._hold()
        _say("The stack is not running. Starting only what this needs (some minutes the first time)")
        preparing.prepare(self.stack, build_images=False, whole_stack=False)
        building.build(self.stack, ["secrets"])
        self.stack.run_once("secrets", "python", "-m", "stackops.secrets", "provisional")
        self.start("postgres")

    def _hold(self) -> None:
        """Or `stack up` would build on a service that is about to be stopped."""
        if self._lock is None:
            self._lock = self.stack.lock()

    def start(self, service: str) -> None:
        if self.is_up(service):
            return
        self._hold()
        self.started.append(service)
        if stopped := [each.id for each in self.before if each.service == service]:
            docker.run("start", *stopped)
        else:
            self.stack.compose("up", "--detach", "--no-deps", "--no-build", service, **QUIET)

    def __enter__(self) -> "Loan":
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock is None:
            return
        try:
            self._put_back()
        finally:
            os.close(self._lock)

    def _put_back(self) -> None:
        now, known = self.stack.containers(), {each.id: each.up for each in self.before}
        if any(each.up and not known.get(each.id) and each.service not in self.started for each in now):
            return  # Meanwhile somebody ran `docker compose up`.
        if not known:
            self.stack.compose("down", **QUIET)
        elif ours := [each.id for each in now if each.service in self.started]:
            docker.run("stop", *ours)
            if created := [each for each in ours if each not in known]:
                docker.run("rm", *created)


def run_inside(stack: Stack, command: Sequence[str], *, interactive: bool, options: Sequence[str] = ()) -> int:
    """Run a command in a new container of `airflow-run`, in this terminal. Returns its exit code."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with turn(stack), Loan(stack) as loan, ExitStack() as cleanup:
        loan.start_postgres()
        folder = None
        if asleep := [host for host in STANDINS if host in stack.services and not loan.is_up(host)]:
            (stack.root / ".cache").mkdir(exist_ok=True)
            folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="run-", dir=stack.root / ".cache")))
            folder.chmod(0o777)
            for host in asleep:
                (folder / f"{host}.asleep").touch()
            options = [*options, f"--volume={folder}:/run/standins:z"]
        name = f"{stack.project}-run-{secrets.token_hex(4)}"
        terminal = interactive and sys.stdin.isatty() and sys.stdout.isatty()
        arguments = ["run", "--rm", "--no-deps", f"--name={name}", *([] if terminal else ["-T"]), *options]
        arguments += ["airflow-run", "python", "-m", "stackops.run.enter", *command]
        # Without a terminal, Ctrl-C is ours to pass on: each version of Compose would do something else with it.
        streams = {"stdin": None if interactive else subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        running = cleanup.enter_context(ThreadPoolExecutor(1)).submit(
            lambda: stack.compose(*arguments, check=False, start_new_session=not terminal, **streams)
        )
        try:
            while not wait([running], 0.1).done:
                for wanted in folder.glob("*.wanted") if folder else ():
                    _wake(loan, wanted.stem)
                    wanted.with_suffix(".asleep").unlink(missing_ok=True)
                    wanted.unlink()
        finally:
            _end(name, running)
            if errors := without_compose_notes(running.result().stderr).strip():
                _say(errors)
        return running.result().returncode


def _wake(loan: Loan, host: str) -> None:
    stack = loan.stack
    if not images.exists(images.name(stack, host)):
        building.build(stack, [host])
    for service, probe in STANDINS[host].items():
        loan.start(service)
        container = next(each for each in stack.containers() if each.service == service)
        deadline = time.monotonic() + START_SECONDS
        while docker.run("exec", container.id, "bash", "-c", probe, check=False).returncode:
            if time.monotonic() > deadline:
                raise Problem(f"The stand-in {service} did not start:\n{container.log()}")
            time.sleep(0.2)


def _end(name: str, running: "Future[Any]") -> None:
    """First so that a task can cancel what it began. After a while, or a second Ctrl-C, by force."""
    try:
        while not running.done() and docker.run("kill", "--signal=INT", name, check=False).returncode:
            wait([running], 0.2)  # It does not exist yet.
        wait([running], INTERRUPT_SECONDS)
    finally:
        while not running.done():
            docker.run("rm", "--force", name, check=False)
            wait([running], 0.5)


def _say(message: str) -> None:
    print(message, file=sys.stderr)
