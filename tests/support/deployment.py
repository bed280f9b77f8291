"""A copy of this deployment in a temporary folder, with a project name, port and image tags of its own."""

import contextlib
import csv
import io
import json
import secrets
import socket
import subprocess
import sys
import tempfile
from datetime import date
from pathlib import Path

from stackctl import docker, dotenv, runs, starting
from stackctl.dags import is_parsed
from stackctl.stack import Stack
from support.isolation import IMAGE_PREFIX, ROOT, copy_deployment
from support.waiting import wait_until


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Deployment:
    def __init__(self, root, source=ROOT, **own_settings):
        self.root, self.dags = Path(root), Path(root) / "dags"
        if source:
            copy_deployment(self.root, source)
        self.control = Stack(self.root)
        identity = {
            "COMPOSE_PROJECT_NAME": f"stack-test-{secrets.token_hex(3)}",
            "AIRFLOW_PORT": str(free_port()),
            "IMAGE_PREFIX": IMAGE_PREFIX,
        }
        if source:  # Also where the defaults are those of `stack init --no-samples`.
            identity |= {"SFTP_STANDIN": "1", "DATABRICKS_STANDIN": "1", "SAMPLE_DATA": "true"}
        self.write_settings(identity | self.settings() | own_settings)

    # ---- Settings and containers ----

    def settings(self):
        return dotenv.read(self.root / ".env")[0]

    def write_settings(self, values):
        (self.root / ".env").write_text("".join(f"{name}='{value}'\n" for name, value in values.items()))

    @contextlib.contextmanager
    def changed_settings(self, **changes):
        before = self.settings()
        try:
            self.write_settings(before | changes)
            self.start()
            yield
        finally:
            self.write_settings(before)
            self.start()

    @contextlib.contextmanager
    def scaled_workers(self, count):
        try:
            self.scale("airflow-worker", count)
            yield
        finally:
            self.scale("airflow-worker", 1)

    def scale(self, service, count):
        self.compose("up", "--detach", "--no-deps", "--no-recreate", f"--scale={service}={count}", service)
        self.wait_until_healthy()

    def forget_login(self):
        self.control = Stack(self.root)

    def start(self):
        self.forget_login()
        starting.start(self.control)

    def restart(self, service):
        """Start a stopped service, and not what it depends on."""
        docker.run("start", *(each.id for each in self.control.containers() if each.service == service))

    def wait_until_healthy(self):
        wait_until(lambda: all(fine for *_, fine in self.control.states()), self.control.states, 300, interval=1)

    def destroy(self):
        self.compose("down", "--volumes", "--remove-orphans", "--timeout=0")

    def compose(self, *args, **options):
        return self.control.compose(*args, capture_output=True, text=True, **options)

    def cli(self, *args, check=True, timeout=900, **options):
        command = [sys.executable, self.root / "scripts/stack", *map(str, args)]
        options.setdefault("input", "")
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
        assert not check or done.returncode == 0, f"stack {' '.join(map(str, args))}:\n{done.stdout}{done.stderr}"
        return done

    def exec(self, service, *command, **options):
        return self.control.exec(service, *command, **options)

    def service_log(self, service):
        return "\n".join(each.log(100_000) for each in self.control.containers() if each.service == service)

    def url_of(self, service, port):
        return f"http://127.0.0.1:{self.control.container(service).ports[port]}"

    def secrets(self):
        return json.loads(self.exec("backup", "cat", "/vault/vault.json").stdout)["secrets"]

    def secret(self, name):
        return self.secrets()[name]

    # ---- Data ----

    def sql(self, query, database="warehouse"):
        # Straight to the server: tests ask often, and `stack sql` starts a Python each time.
        psql = [
            "/usr/lib/postgresql/17/bin/psql",
            "-Xq",
            "--csv",
            "--set=ON_ERROR_STOP=1",
            database,
            database,
        ]
        return list(csv.DictReader(io.StringIO(self.exec("postgres", *psql, stdin=query).stdout)))

    def upload(self, name, content, folder="sales"):
        self.upload_all({name: content}, folder)

    def upload_all(self, files, folder="sales"):
        """As the partner would. Only for an outside server is `stack upload` used."""
        if "SFTP_HOST" in self.settings():
            with tempfile.TemporaryDirectory() as temporary:
                for name, content in files.items():
                    Path(temporary, name).write_bytes(content.encode() if isinstance(content, str) else content)
                self.cli("upload", "--folder", folder, *sorted(Path(temporary).iterdir()))
            return
        put = 'cat > "$0.part" && chown partner: "$0.part" && mv "$0.part" "$0"'
        for name, content in files.items():
            self.exec("sftp", "sh", "-c", put, f"/srv/sftp/{folder}/{name}", stdin=content)

    # ---- Runs ----

    @property
    def api(self):
        return self.control.api

    def wait_for_dag(self, dag_id):
        wait_until(
            lambda: is_parsed(self.api, dag_id),
            lambda: f"the DAG {dag_id}; import errors: {self.api.get('/importErrors')}",
        )

    def pause(self, dag_id, paused=True):
        self.wait_for_dag(dag_id)
        self.api.patch(f"/dags/{dag_id}", {"is_paused": paused})

    def trigger(self, dag_id, day=None, conf=None):
        """`day` is a date, a datetime, the text of either, or None for a run with no date."""
        self.pause(dag_id, False)
        instant = day.isoformat() if isinstance(day, date) else day
        instant = f"{instant}T00:00:00Z" if instant and len(instant) == 10 else instant
        return self.api.post(f"/dags/{dag_id}/dagRuns", {"logical_date": instant, "conf": conf or {}})["dag_run_id"]

    def run(self, dag_id, run_id):
        return self.api.get(runs.run_path(dag_id, run_id))

    def finish(self, dag_id, run_id, timeout=240):
        def ended():
            return (state := self.run(dag_id, run_id)["state"]) in ("success", "failed") and state

        return wait_until(ended, lambda: f"{dag_id} {run_id}: {self.task_states(dag_id, run_id)}", timeout)

    def clear(self, dag_id, run_id):
        self.api.post(f"{runs.run_path(dag_id, run_id)}/clear", {"dry_run": False})

    def periods(self, dag_id, first, last=None):
        plan = self.api.get("/stackkit/plan", prefix="", dag_id=dag_id, first=first, last=last or first)
        return plan["dags"][0]["periods"]

    def wait_for_day(self, dag_id, day, state="success", timeout=240):
        """Wait until the day's run is in `state` and up to date, and return its id."""

        def reached():
            period = self.periods(dag_id, day)[0]
            skipped_counts = state == "success" and period["state"] == "skipped"
            return (period["state"] == state or skipped_counts) and not period["stale"] and period

        return wait_until(reached, lambda: f"{dag_id} to be {state}: {self.periods(dag_id, day)}", timeout)["run_id"]

    def task_states(self, dag_id, run_id):
        """By task id. An instance of a mapped task is `task[0]`."""
        return {
            task["task_id"] + (f"[{task['map_index']}]" if task["map_index"] >= 0 else ""): task["state"]
            for task in runs.task_instances(self.api, dag_id, run_id)
        }

    def task(self, dag_id, run_id, task_id):
        return self.api.get(f"{runs.run_path(dag_id, run_id)}/taskInstances/{task_id}")

    def wait_for_task(self, dag_id, run_id, task_id, state):
        def now():
            return self.task(dag_id, run_id, task_id)["state"]

        wait_until(lambda: now() == state, lambda: f"{dag_id}.{task_id} to be {state}, not {now()}")

    def log(self, dag_id, run_id, task_id):
        """The log of the task's last try, with its exceptions."""
        entries = runs.log_entries(self.api, dag_id, run_id, self.task(dag_id, run_id, task_id))
        errors = [
            f"{error['exc_type']}: {error['exc_value']}"
            for entry in entries
            for error in entry.get("error_detail") or []
        ]
        return "\n".join([entry["event"] for entry in entries] + errors)
