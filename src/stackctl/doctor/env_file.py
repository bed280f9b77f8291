"""Mistakes in .env and the Compose files. A value is never shown, since it may be a secret."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path

from stackctl import dotenv
from stackctl.machine import Finding
from stackctl.stack import QUIET, Stack
from stackkit import settings
from stackkit.settings import env_file

OWN_CODE = ("dags", "include", "plugins", "config")
CODE = (".py", ".sh", ".sql", ".yaml", ".yml")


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
    file = env_file.read(root / ".env")
    in_effect = dotenv.load(root)
    known = set(settings.ALL) | env_file.read_by_compose(root, in_effect)
    for number in file.malformed:
        yield Finding("settings", f"Line {number} of .env is not a setting.", "Write it as NAME='value'.")
    for name in file.values:
        if name in known or name.startswith(env_file.OF_THE_TOOLS):
            continue
        if not env_file.is_own(name):
            yield Finding("settings", f"{name} in .env has no effect.", _advice(name))
        elif (meant := _mistyped(name)) and not _is_used(root, name):
            fix = f"Did you mean {meant}? If it is your own, name it in the code that uses it."
            yield Finding("settings", f"{name} in .env is no setting, so it only goes to your tasks.", fix)
    try:
        env_file.own_variables(replace(file, unusable={} if file.malformed else file.unusable), root)
    except settings.SettingError as error:
        yield Finding("settings", str(error), "Correct that line.")
    for what, fix in settings.mistakes(in_effect):
        yield Finding("settings", what, fix)
    if (root / "airflow_settings.yaml").exists():
        yield Finding("settings", "airflow_settings.yaml is not read where it is.", "Move it into config/.")


def _mistyped(name: str) -> str | None:
    """The setting that is a slip of the finger away, as opposed to one that only shares a word."""
    if name.startswith(env_file.FOR_AIRFLOW):
        return None
    for setting in get_close_matches(name.upper(), settings.ALL, cutoff=0.8):
        edits = SequenceMatcher(None, name.upper(), setting).get_opcodes()
        if sum(max(end - start, to - since) for kind, start, end, since, to in edits if kind != "equal") <= 2:
            # SMTP_HOST is as near to SFTP_HOST, and far more likely meant.
            return None if name.startswith(("SMTP_", "FTP_", "HTTP_", "SSH_")) else setting
    return None


def _is_used(root: Path, name: str) -> bool:
    files = (path for folder in OWN_CODE for path in (root / folder).rglob("*") if path.suffix in CODE)
    return any(re.search(rf"\b{re.escape(name)}\b".encode(), path.read_bytes()) for path in files if path.is_file())


def _advice(name: str) -> str:
    if name.startswith("AIRFLOW__"):
        return "Move it to config/airflow.env."
    if name.startswith("_PIP_"):
        return "Use: scripts/stack add-package NAME"
    if name.startswith("STACK_") and (nearest := get_close_matches(name, settings.ALL, n=1, cutoff=0.7)):
        return f"Did you mean {nearest[0]}?"
    return "The stack keeps this name for itself. Choose another, or set it in docker-compose.override.yml."
