"""Mistakes in .env and the Compose files. A value is never shown, since it may be a secret."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from stackctl import dotenv
from stackctl.machine import Finding
from stackctl.stack import QUIET, Stack
from stackkit import settings


def check(root: Path) -> Iterator[Finding]:
    try:
        findings = list(_mistakes(root))
    except (OSError, UnicodeDecodeError) as error:
        what = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) else ".env is not UTF-8."
        findings = [Finding("settings", what, "Make it a UTF-8 file that your user can read.", fatal=True)]
    yield from findings or [Finding("settings", "all are known and well formed")]


def compose_files(stack: Stack) -> Iterator[Finding]:
    done = stack.compose("config", "--quiet", check=False, **QUIET)
    if done.returncode:
        fix = "Correct .env, docker-compose.yml or docker-compose.override.yml."
        yield Finding("compose files", " ".join(done.stderr.split()), fix)
    else:
        yield Finding("compose files", "valid")


def _mistakes(root: Path) -> Iterator[Finding]:
    written, malformed = dotenv.read(root / ".env")
    in_effect = dotenv.load(root)
    known = set(settings.ALL) | _referenced(root, in_effect.get("COMPOSE_FILE", ""))
    for number in malformed:
        yield Finding("settings", f"Line {number} of .env is not a setting.", "Write it as NAME='value'.")
    for name in written:
        if name not in known and not name.startswith(("COMPOSE_", "DOCKER_")):
            yield Finding("settings", f"{name} in .env is unknown, and has no effect.", _advice(name, known))
    for what, fix in settings.mistakes(in_effect):
        yield Finding("settings", what, fix)


def _referenced(root: Path, compose_file: str) -> set[str]:
    """The variables that a user's own Compose files read."""
    paths = [*root.glob("*compose*.y*ml"), *(root / name for name in compose_file.split(":"))]
    text = "\n".join(path.read_text("utf-8") for path in paths if path.is_file())
    return set(re.findall(r"(?<!\$)\$\{?(\w+)", text))


def _advice(name: str, known: set[str]) -> str:
    if name.startswith("AIRFLOW__"):
        return "Move it to config/airflow.env."
    if name.startswith(("AIRFLOW_CONN_", "AIRFLOW_VAR_")):
        return "Add it under Admin in the UI instead."
    if name == "_PIP_ADDITIONAL_REQUIREMENTS":
        return "Use: scripts/stack add-package NAME"
    if nearest := get_close_matches(name.upper(), known, n=1, cutoff=0.7):
        return f"Did you mean {nearest[0]}?"
    return "Remove it, or pass it on in docker-compose.override.yml. The settings are in .env.example."
