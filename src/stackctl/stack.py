"""One deployment: its folder, its settings and its running containers."""

import fcntl
import json
import os
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from stackctl import defaults, docker, dotenv, images
from stackctl.api import Api
from stackctl.errors import Problem

Input = str | bytes | IO[bytes] | None
SERVICES = (
    *docker.ONE_SHOT,
    "postgres",
    "redis",
    "airflow-apiserver",
    "airflow-scheduler",
    "airflow-dag-processor",
    "airflow-triggerer",
    "airflow-worker",
    "airflow-keeper",
    "backup",
)
# The service of each profile. All but Flower run from the image in extras/.
EXTRAS = {"tls": "proxy", "metrics": "prometheus", "gateway": "gateway", "readers": "readers"}
PROFILES = {"flower": "flower", **EXTRAS}
# The services of each stand-in, by the setting that switches it.
STANDINS = {"SFTP_STANDIN": ["sftp", "sample-data"], "DATABRICKS_STANDIN": ["databricks"]}
# Settings that follow from others, and that Compose must be told.
DERIVED = (*STANDINS, "AIRFLOW_URL", "TRUSTED_PROXIES", "SEND_METRICS", "NEWER_POSTGRES", "ENV_FILE")
# For `Stack.compose`: its output shows only if it fails.
QUIET: dict[str, Any] = {"capture_output": True, "text": True}


def _profiles(values: dict[str, str]) -> list[str]:
    return [name.strip() for name in values.get("COMPOSE_PROFILES", "").split(",") if name.strip()]


def find_root(folder: Path) -> Path:
    """The deployment that `folder` is part of."""
    for candidate in (folder, *folder.parents):
        if (candidate / "docker-compose.yml").exists() and (candidate / "scripts/stack").exists():
            return candidate
    raise Problem("This folder is not part of a deployment. Make one with: stack init DIR")


class Stack:
    def __init__(self, root: Path, overrides: dict[str, str] | None = None) -> None:
        self.root = root
        self.overrides = overrides or {}

    @property
    def settings(self) -> dict[str, str]:
        values = defaults.chosen_at_init(self.root) | dotenv.load(self.root) | self.overrides
        for standin, real in (("SFTP_STANDIN", "SFTP_HOST"), ("DATABRICKS_STANDIN", "DATABRICKS_HOST")):
            if real in values:
                values[standin] = "0"
        if "tls" in _profiles(values):
            address = f"{values.get('TLS_HOST', 'localhost')}:{values.get('TLS_PORT', '8443')}"
            values.setdefault("AIRFLOW_URL", f"https://{address.removesuffix(':443')}")
            values.setdefault("TRUSTED_PROXIES", "*")  # The proxy's address in Docker's network changes.
        if "metrics" in _profiles(values):
            values.setdefault("SEND_METRICS", "true")
        if "METADATA_URL" in values or "WAREHOUSE_URL" in values:
            values.setdefault("NEWER_POSTGRES", "true")
        if (self.root / ".env").is_symlink() and (self.root / ".env").exists():
            values.setdefault("ENV_FILE", str((self.root / ".env").resolve()))
        return values

    @property
    def project(self) -> str:
        name = self.settings.get("COMPOSE_PROJECT_NAME") or self.root.name
        return re.sub(r"[^-_a-z0-9]", "", name.lower()).lstrip("-_")

    @property
    def services(self) -> list[str]:
        """Those that should exist."""
        named = _profiles(self.settings)
        return [
            *SERVICES,
            *(service for profile, service in PROFILES.items() if profile in named),
            *(name for key, names in STANDINS.items() if self.settings.get(key) != "0" for name in names),
        ]

    @property
    def profiles(self) -> list[str]:
        """Those that Compose is told. `stack init --no-samples` puts the stand-ins in the profile `standins`."""
        values = self.settings
        named = _profiles(values)
        return [*named, "standins"] if any(values.get(key) != "0" for key in STANDINS) else named

    def lock(self) -> int:
        """Keep other commands from changing the stack, until this process ends or closes what is returned."""
        folder = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(folder)
            raise Problem("Another command is changing this stack. Wait for it to end. Nothing was changed.") from None
        return folder

    def containers(self) -> list[docker.Container]:
        return docker.containers(self.project)

    def states(self) -> list[tuple[str, str, bool]]:
        """Service, state and whether that is fine: a row for each container, and for each missing service."""
        found = [(each.service, each.state, each.fine) for each in self.containers()]
        missing = set(self.services) - {service for service, _, _ in found}
        if any(each == "airflow-scheduler" for each, _, _ in found):
            missing -= set(docker.ONE_SHOT)  # They have done their work, and `docker system prune` removes them.
        return sorted([*found, *((service, "not started", False) for service in missing)])

    def container(self, service: str) -> docker.Container:
        for container in self.containers():
            if container.service == service and container.up:
                return container
        raise Problem(f"The service {service} is not running. Start the stack with: scripts/stack up")

    def compose(self, *args: str, check: bool = True, **options: Any) -> subprocess.CompletedProcess[Any]:
        derived = {name: value for name, value in self.settings.items() if name in DERIVED}
        # `down` also removes what a profile left running before it was switched off.
        every_profile = [*PROFILES, "standins", "debug"] if "down" in args else []
        if profiles := [*self.profiles, *every_profile]:
            derived["COMPOSE_PROFILES"] = ",".join(dict.fromkeys(profiles))
        environment = os.environ | self.overrides | derived | {"COMPOSE_PROJECT_NAME": self.project}
        if args[0] == "run" and {"airflow-cli", "airflow-run"} & set(args):
            # DAG code gets the variables that are in .env now, not those of the last start.
            environment["STACK_VARIABLES"] = json.dumps(dotenv.for_tasks(self.root))
            args = ("run", "-e", "STACK_VARIABLES", *args[1:])
        # Compose 1 gives up on a busy engine after 60 s.
        environment.setdefault("COMPOSE_HTTP_TIMEOUT", "300")
        # An attestation holds the time, so each build would give a new image, and Compose would restart everything.
        environment.setdefault("BUILDX_NO_DEFAULT_ATTESTATIONS", "1")
        done = subprocess.run(
            [*docker.compose_command(self.settings), *args], cwd=self.root, env=environment, **options
        )
        if check and done.returncode:
            raise Problem(f"Compose could not {args[0]}. {done.stderr or 'Its message is above.'}".strip())
        return done

    def exec(
        self, service: str, *command: str, stdin: Input = None, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in a service's container. Its output is returned, unless `stdout` is given."""
        arguments = ["docker", "exec", "--interactive", self.container(service).id, *command]
        return _finish(subprocess.run(arguments, **_streams(stdin, options)), check)

    def run_once(
        self, service: str, *command: str, stdin: Input = None, check: bool = True, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """The same in a new container, for which the stack need not be running."""
        arguments = ["run", "--rm", "--no-deps", "-T", service, *command]
        return _finish(self.compose(*arguments, check=False, **_streams(stdin, options)), check)

    def run_cli(self, *command: str, stdin: Input = None, **options: Any) -> subprocess.CompletedProcess[str]:
        """A command in the Airflow image, with the DAGs. Before the first start it gets no secrets."""
        if not images.exists(images.name(self, "airflow")):
            images.ensure_bases(self)
            self.compose("build", "secrets", stdout=sys.stderr)
        unconfigured = (
            '[ -e "$AIRFLOW_CONFIG" ] || { unset AIRFLOW_CONFIG; export STACK_FIRST_START=$(date +%F); }; exec "$@"'
        )
        return self.run_once("airflow-cli", "sh", "-c", unconfigured, "sh", *command, stdin=stdin, **options)

    def tool(self, name: str, *args: str, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.exec("backup", "python", "-m", f"stackops.operator_tools.{name}", *args, **options)

    def sql(self, query: str, database: str = "warehouse") -> str:
        """Run statements in one transaction, and return what they select."""
        return self.tool("psql", database, "--csv", "--single-transaction", "--file=-", stdin=query).stdout

    @cached_property
    def credentials(self) -> dict[str, str]:
        return json.loads(self.tool("credentials").stdout)

    @cached_property
    def api(self) -> Api:
        url = f"http://127.0.0.1:{self.container('airflow-apiserver').ports[8080]}"
        return Api(url, lambda: {"username": "stack-cli", "password": self.credentials["cli_password"]})


def _streams(stdin: Input, options: dict[str, Any]) -> dict[str, Any]:
    given = stdin.encode() if isinstance(stdin, str) else stdin
    source = {"input": given} if isinstance(given, bytes) else {"stdin": given or subprocess.DEVNULL}
    return {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **source, **options}


def without_compose_notes(errors: str) -> str:
    """Compose reports on its own work in between."""
    return re.sub(r"(?m)^(Creating .*|ERROR: \d+| +(Container|Volume|Network) .*)\s*", "", errors)


def _finish(done: subprocess.CompletedProcess[Any], check: bool) -> subprocess.CompletedProcess[str]:
    done.stdout, done.stderr = ((output or b"").decode(errors="replace") for output in (done.stdout, done.stderr))
    done.stderr = without_compose_notes(done.stderr)
    if check and done.returncode:
        raise Problem(done.stderr.strip() or done.stdout.strip() or f"The command ended with {done.returncode}.")
    return done
