"""For tests of `stack deploy` without Docker: tiny deployments, and services that only note what they are asked."""

import contextlib
import time
from pathlib import Path

from stackctl.deploy import services
from stackctl.errors import Problem

COMPOSE = "x: &dags ./dags:/opt/airflow/dags:ro,z\ny:\n  STACK_VERSION: 0.2.0\nz: ${IMAGE_PREFIX:-ours}\n"
FILES = {
    "docker-compose.yml": COMPOSE,
    "requirements/airflow.txt": "apache-airflow==3.3.2 \\\n",
    "config/airflow.env": "",
    "dags/orders.py": "one",
    "dags/helper.py": "one",
    "targets/production.env": "DEPLOY_HOST=server\nWORKER_SLOTS=4\n",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def events(root):
    """What the services were asked since the last call."""
    path = root / "events"
    noted = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return noted


def pretend(replace=setattr):
    """A commit says how it fares, by a file in dags/: BROKEN is refused, FAILS fails the smoke test, SLOW holds it."""

    def note(root, event):
        with (root / "events").open("a") as file:
            file.write(f"{event}\n")

    @contextlib.contextmanager
    def tried(root, stage, *, only_code, only_imports, queues):
        note(root, "check" if only_code else "build")
        if (stage / "dags/BROKEN").exists():
            raise Problem("`stack check` fails on the server.")
        lock = "requirements/airflow.txt"
        new_image = (root / lock).exists() and (root / lock).read_text() != (stage / lock).read_text()
        yield services.Trial([], new_image)

    def smoke(stack):
        note(stack.root, "smoke")
        while (stack.root / "dags/SLOW").exists() and not (stack.root / "go").exists():
            print("Still at it")
            time.sleep(0.05)
        if (stack.root / "dags/FAILS").exists():
            raise Problem("The smoke test failed.")

    def start(stack, workers):
        note(stack.root, "up")
        (stack.root / "running").touch()
        if "3.4" in (stack.root / "requirements/airflow.txt").read_text():
            (stack.root / "backups/before-upgrade-1.tar").write_text("backup")

    def stop(root, event="stop"):
        note(root, event)
        (root / "running").unlink(missing_ok=True)

    def join(root, invitation, queues):
        note(root, f"join:{queues}")
        (root / "running").touch()

    stand_ins = {
        "tried": tried,
        "smoke": smoke,
        "start": start,
        "stop": lambda stack: stop(stack.root),
        "is_well": lambda stack: (stack.root / "running").exists(),
        "restore": lambda stack, backup: note(stack.root, f"restore:{Path(backup).name}"),
        "worker_count": lambda stack: 1,
        "refuse_anothers_project": lambda stack: None,
        "wait_until_read": lambda *_: None,
        "runs_since": lambda *_: [{"dag_id": "orders", "logical_date": "2026-03-01T00:00:00Z"}],
        "invitation": lambda stack, gateway: stack.settings.get("STACK_TIMEZONE", gateway),
        "built": lambda root, stage, worker: contextlib.nullcontext(note(root, "build")),
        "has_joined": lambda root: (root / "running").exists(),
        "stop_worker": stop,
        "join": join,
        "leave": lambda root: stop(root, "leave"),
    }
    for name, stand_in in stand_ins.items():
        assert hasattr(services, name)
        replace(services, name, stand_in)
