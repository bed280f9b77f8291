"""The Databricks stand-in for tests: a client for it, and the `workspace` fixture."""

from __future__ import annotations

import base64
import json
import secrets
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit

import pytest

from support.containers import container, docker, image
from support.waiting import wait_until

EXISTING_CLUSTER = "local-shared"
VOLUME = "/Volumes/main/default/airflow"
ENDED = ("TERMINATED", "SKIPPED", "INTERNAL_ERROR")
CLUSTER = {"spark_version": "17.3.x-scala2.13", "node_type_id": "local", "num_workers": 1}
# A notebook that executes until the file named by its parameter `gate` exists.
GATED = """import os, time
while not os.path.exists(dbutils.widgets.get("gate")):
    time.sleep(0.05)
"""


class WorkspaceError(Exception):
    """An answer in Databricks' error format."""

    def __init__(self, status, error_code, message, headers):
        super().__init__(f"{status} {error_code}: {message}")
        self.status, self.error_code, self.message = status, error_code, message
        self.headers = headers


class Workspace:
    """A client for a running stand-in, the fixture's or the stack's. It never retries."""

    def __init__(self, url, token, container_id=None):
        self.url = url.rstrip("/")
        self.token = token
        self.container_id = container_id

    def call(self, method, path, /, body=None, **query):
        """The answer to one request. `body` is JSON or bytes; errors raise WorkspaceError."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        url = self.url + path + (f"?{urlencode(query)}" if query else "")
        headers = {"Authorization": f"Bearer {self.token}"}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(urllib.request.Request(url, data, headers, method=method), timeout=30) as answer:
                is_json = answer.headers.get_content_type() == "application/json"
                return json.load(answer) if is_json else answer.read()
        except urllib.error.HTTPError as error:
            with error:
                problem = json.load(error)
            raise WorkspaceError(error.code, problem["error_code"], problem["message"], error.headers) from None

    def get(self, path, /, **query):
        return self.call("GET", path, **query)

    def post(self, path, /, **body):
        return self.call("POST", path, body)

    def sdk(self):
        """Databricks' own client."""
        from databricks.sdk import WorkspaceClient

        return WorkspaceClient(host=self.url, token=self.token, auth_type="pat")

    def connection(self, **extras):
        """The JSON of an Airflow connection to this workspace; keywords override its extras."""
        address = urlsplit(self.url)
        defaults = {
            "node_type": "local",
            "runtime": "17.3.x-scala2.13",
            "volume": VOLUME,
            "serverless": False,
            "existing_cluster_id": EXISTING_CLUSTER,
            "standin_url": self.url,
            "stack_id": "tests",
        }
        return json.dumps(
            {
                "conn_type": "databricks",
                "host": address.hostname,
                "port": address.port,
                "schema": "http",
                "password": self.token,
                "extra": defaults | extras,
            }
        )

    def notebook(self, path, source):
        """Deploy Python source as a notebook, and return its path."""
        self.post("/api/2.0/workspace/mkdirs", path=path.rpartition("/")[0] or "/")
        self.post(
            "/api/2.0/workspace/import",
            path=path,
            content=base64.b64encode(source.encode()).decode(),
            format="SOURCE",
            language="PYTHON",
            overwrite=True,
        )
        return path

    def upload(self, path, content):
        """Write bytes to a /Volumes/... path."""
        self.call("PUT", "/api/2.0/fs/files" + quote(path), content, overwrite="true")

    def download(self, path):
        return self.get("/api/2.0/fs/files" + quote(path))

    def submit(self, *tasks, **fields):
        """Start a one-time run, and return its id."""
        return self.post("/api/2.2/jobs/runs/submit", tasks=tasks, **fields)["run_id"]

    def run(self, run_id):
        """A run or a task's run, with its repair history."""
        return self.get("/api/2.2/jobs/runs/get", run_id=run_id, include_history="true")

    def runs(self, **filters):
        """All runs, newest first. Filters are those of runs/list, such as `job_id`."""
        found, token = [], ""
        while True:
            page = self.get("/api/2.2/jobs/runs/list", page_token=token, **filters)
            found += page.get("runs", [])
            if not (token := page.get("next_page_token")):
                return found

    def finish(self, run_id, timeout=120):
        """Wait for a run to end, and return it."""
        wait_until(
            lambda: self.run(run_id)["state"]["life_cycle_state"] in ENDED,
            f"Databricks run {run_id} to end",
            timeout=timeout,
            interval=0.1,
        )
        return self.run(run_id)

    def clusters(self, **match):
        """The record of cluster starts, oldest first; keywords keep the rows with those values.

        A row has cluster_id, job_cluster_key (None for a task's own cluster), run_id, run_name,
        job_id, num_workers, node_type_id, spark_version, and start_time and stop_time in epoch
        milliseconds (stop_time is None while it is up). A job's runs carry the job's name.
        """
        return _matching(self.get("/standin/clusters")["clusters"], match)

    def executions(self, **match):
        """The record of notebook executions, oldest first; keywords as for `clusters`.

        A row has notebook_path, parameters (what the widgets held), task_key, task_run_id,
        attempt_number, run_id, run_name, job_id, cluster_id (None on serverless), start_time,
        end_time, result_state (None while it executes) and result (of dbutils.notebook.exit).
        """
        return _matching(self.get("/standin/executions")["executions"], match)

    def fail(self, status, *, path="", count=None, seconds=None, retry_after=None, accept=False):
        """Answer `status` to the API requests whose path contains `path`.

        It lasts for `count` requests or for `seconds`; with neither, until `heal()`.
        With `accept` the request takes effect first, so only the reply is lost.
        """
        self.post(
            "/standin/faults",
            status=status,
            path=path,
            count=count,
            seconds=seconds,
            retry_after=retry_after,
            accept=accept,
        )

    def lose_reply(self, path, count=1):
        """Carry out the next request to `path`, then answer 504."""
        self.fail(504, path=path, count=count, accept=True)

    def faults(self):
        """The faults set since the last `heal()`, each with `hits`: the requests it answered."""
        return self.get("/standin/faults")["faults"]

    def heal(self):
        self.call("DELETE", "/standin/faults")

    @contextmanager
    def failing(self, status, **options):
        """`fail` for the length of a with block."""
        self.fail(status, **options)
        try:
            yield
        finally:
            self.heal()

    def crash(self):
        """Kill the fixture's container with SIGKILL and start it again."""
        docker("kill", self.container_id)
        docker("wait", self.container_id)
        docker("start", self.container_id)
        self.wait_until_up()

    def log(self):
        """What the fixture's container has logged."""
        command = ["docker", "logs", self.container_id]
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)

    def wait_until_up(self):
        def answers():
            with suppress(OSError):
                return self.get("/")

        wait_until(answers, f"the Databricks stand-in at {self.url}", timeout=60, interval=0.1)


def notebook_task(key, path, parameters=None, after=(), **fields):
    """A task in the Jobs API's format; serverless unless `fields` name a cluster."""
    return {
        "task_key": key,
        "notebook_task": {"notebook_path": path, "base_parameters": parameters or {}},
        "depends_on": [{"task_key": upstream} for upstream in after],
        **fields,
    }


def _matching(rows, match):
    return [row for row in rows if all(row[key] == value for key, value in match.items())]


@contextmanager
def running_workspace(**env):
    """A stand-in in a container of its own. Keywords are its environment variables."""
    # The port is chosen here because the stand-in must know it, and keep it across a restart.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url, token = f"http://127.0.0.1:{port}", secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as private:
        folder = Path(private, "secrets")
        folder.mkdir()
        folder.chmod(0o755)
        (folder / "token").write_text(token + "\n")
        (folder / "token").chmod(0o644)
        with container(
            image("databricks"),
            env={"DATABRICKS_CLUSTER_START_SECONDS": "0.3", "DATABRICKS_STANDIN_URL": url} | env,
            volumes={folder: "/run/secrets/databricks:ro"},
            options=[f"--publish=127.0.0.1:{port}:8000", "--volume=/var/lib/databricks"],
        ) as started:
            client = Workspace(url, token, started.id)
            client.wait_until_up()
            yield client


@pytest.fixture(scope="session")
def workspace():
    """A stand-in, exported as the connections databricks_default and databricks_default_test."""
    with running_workspace() as client, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT", client.connection())
        patch.setenv("AIRFLOW_CONN_DATABRICKS_DEFAULT_TEST", client.connection(volume=f"{VOLUME}_test"))
        yield client
