"""Keeps the tests away from the user's own stack, settings and outside systems."""

import re
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]
IMAGE_PREFIX = "airflow-stack-test"

# Never .env, docker-compose.override.yml, backups/ or the user's own DAGs.
COPIED = [
    *(".dockerignore", ".env.example", "docker-compose.yml", "Dockerfile", "LICENSE", "pyproject.toml", "src"),
    *(
        "config",
        "dags/maintenance",
        "dags/samples",
        "plugins",
        "extras",
        "remote-worker/docker-compose.yml",
        "requirements",
        "scripts",
        "standins",
    ),
]


def without_settings(environment):
    """The environment less whatever Compose, the stack or Airflow would take as a setting."""
    ours = set(re.findall(r"(?m)^#? ?([A-Z_]+)=", (ROOT / ".env.example").read_text()))
    return {
        name: value
        for name, value in environment.items()
        if name not in ours and not name.startswith(("AIRFLOW", "COMPOSE_", "DATABRICKS_", "PG"))
    }


def copy_deployment(target, source=ROOT):
    for folder in ("backups", "dags", "include", "incoming", "remote-worker"):
        (target / folder).mkdir(parents=True, exist_ok=True)
    for name in COPIED:
        if (source / name).is_dir():
            shutil.copytree(
                source / name, target / name, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__")
            )
        elif (source / name).exists():
            shutil.copy2(source / name, target / name)
