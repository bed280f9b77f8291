"""Reads a deployment made from Airflow's own Compose file. Nothing here changes it."""

import json
import re
import subprocess
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from stackctl import docker
from stackctl.errors import Problem

LABEL = "com.docker.compose"
DUMP = 'exec pg_dump --format=custom -U "${POSTGRES_USER:-airflow}" "${POSTGRES_DB:-airflow}"'
KEY_FILES = (".env", "*compose*.y*ml", "config/airflow.cfg")
KEY = re.compile(rb"(?i)fernet_key\b.*")
# What Airflow's Compose file sets and this stack sees to itself.
REPLACED = re.compile(
    r"AIRFLOW__(CORE__(EXECUTOR|AUTH_MANAGER|FERNET_KEY|LOAD_EXAMPLES|EXECUTION_API_SERVER_URL"
    r"|DAGS_ARE_PAUSED_AT_CREATION)|DATABASE__SQL_ALCHEMY_CONN|CELERY__(RESULT_BACKEND|BROKER_URL)"
    r"|SCHEDULER__ENABLE_HEALTH_CHECK|API_AUTH__JWT_\w+|API__SECRET_KEY)"
)


class OldDeployment:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    @cached_property
    def containers(self) -> list[dict[str, Any]]:
        fields = f'[{{{{json .ID}}}},{{{{json (.Label "{LABEL}.project.working_dir")}}}}]'
        listing = docker.run("ps", "--all", f"--filter=label={LABEL}.project.working_dir", f"--format={fields}")
        rows = map(json.loads, listing.stdout.splitlines())
        ids = [identifier for identifier, folder in rows if Path(folder).resolve() == self.folder]
        return json.loads(docker.run("inspect", *ids).stdout) if ids else []

    @property
    def projects(self) -> set[str]:
        return {each["Config"]["Labels"][f"{LABEL}.project"] for each in self.containers}

    @property
    def running(self) -> dict[str, str]:
        """Container ids by service."""
        up = [each for each in self.containers if each["State"]["Running"]]
        return {each["Config"]["Labels"][f"{LABEL}.service"]: each["Id"] for each in up}

    @property
    def environment(self) -> list[str]:
        return [line for each in self.containers for line in each["Config"]["Env"] or []]

    def dump(self, target: IO[bytes]) -> None:
        if "postgres" not in self.running:
            raise Problem(
                f"No postgres service is running in {self.folder}. "
                "Run `docker compose up -d postgres` there, or give a dump with --dump FILE."
            )
        command = ["docker", "exec", self.running["postgres"], "sh", "-c", DUMP]
        done = subprocess.run(command, stdout=target, stderr=subprocess.PIPE, text=True)
        if done.returncode:
            raise Problem(f"pg_dump failed: {done.stderr.strip()}\nGive a dump of your own with --dump FILE.")

    def fernet_keys(self) -> list[str]:
        """Every key that it may have used. Trying them on the data shows whether one is right."""
        texts = [line.encode() for line in self.environment]
        for path in (path for pattern in KEY_FILES for path in self.folder.glob(pattern)):
            try:
                texts.append(path.read_bytes())
            except OSError as error:  # Airflow writes airflow.cfg for its own user alone.
                print(f"Cannot read {path}: {error.strerror}. If the Fernet key is only there, use --fernet-key-file.")
        return keys_in(b"\n".join(line for text in texts for line in KEY.findall(text)))

    def own_settings(self) -> list[str]:
        """The names of the settings that were added to Airflow's Compose file."""
        names = {name for name, _, value in (line.partition("=") for line in self.environment) if value}
        prefixes = ("AIRFLOW__", "AIRFLOW_CONN_", "AIRFLOW_VAR_", "_PIP_ADDITIONAL_REQUIREMENTS")
        return sorted(name for name in names if name.startswith(prefixes) and not REPLACED.fullmatch(name))


def keys_in(text: bytes) -> list[str]:
    return list(dict.fromkeys(key.decode() for key in re.findall(rb"[\w+/-]{43}=", text)))
