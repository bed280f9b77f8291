"""A target: the file targets/NAME.env, which says where a server is and what its settings are."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from stackctl import dotenv
from stackctl.errors import Problem
from stackkit import settings
from stackkit.settings.env_file import ENTRY

NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)
ADDRESS = re.compile(r"\w[\w.@:/%\[\]-]*", re.ASCII)
WORKER = re.compile(rf"({ADDRESS.pattern})(?:=([\w.-]+(?:,[\w.-]+)*))?", re.ASCII)
SECRET_NAME = re.compile(r"(PASSWORD|PASSPHRASE|SECRET|TOKEN|(API|ACCESS|SECRET|PRIVATE)_?KEY)$", re.I)
SECRET_WITHIN = re.compile(r"""://[^/@]*:[^/@]+@|(password|secret|token|access_key)(=[^&\s]|" *: *"[^"])""", re.I)
OWN = ("DEPLOY_HOST", "DEPLOY_FOLDER", "DEPLOY_WORKERS", "DEPLOY_GATEWAY")


@dataclass(frozen=True)
class Target:
    name: str
    host: str
    folder: str
    workers: dict[str, str]  # The queues of each machine.
    gateway: str
    lines: dict[str, str]  # Each other setting as it is written, so that Compose reads it as it would in .env.


def read(root: Path, name: str) -> Target:
    if not NAME.fullmatch(name):
        raise Problem(f"{name!r} cannot be a target's name. Use letters, digits, and . _ or - between them.")
    shown = f"targets/{name}.env"
    if not (path := root / shown).is_file():
        others = ", ".join(sorted(each.stem for each in root.glob("targets/*.env")))
        advice = f"The targets are: {others}." if others else "Write it, with the line DEPLOY_HOST=user@server."
        raise Problem(f"There is no {shown}. {advice}")
    try:
        return _parse(name, path)
    except (Problem, UnicodeDecodeError) as problem:
        raise Problem(f"{shown}: {problem}") from None


def _parse(name: str, path: Path) -> Target:
    values, malformed = dotenv.read(path)
    if malformed:
        raise Problem(f"Line {malformed[0]} is not a setting. Write it as NAME='value'.")
    if unknown := [key for key in values if key.startswith("DEPLOY_") and key not in OWN]:
        raise Problem(f"{unknown[0]} is unknown. There are: {', '.join(OWN)}.")
    if secret := [key for key, value in values.items() if _is_secret(key, value)]:
        raise Problem(f"{secret[0]} is a secret, and this file is in git. Put it into .env on the server.")
    if not ADDRESS.fullmatch(host := values.get("DEPLOY_HOST", "")):
        raise Problem("Set DEPLOY_HOST to what you would give ssh: server, user@server or ssh://user@server:port.")
    if host.count(":") == 1 and not host.startswith("ssh://"):
        raise Problem("Write DEPLOY_HOST as ssh://server:port to name a port. The folder goes into DEPLOY_FOLDER.")
    if not all(map(WORKER.fullmatch, values.get("DEPLOY_WORKERS", "").split())):
        raise Problem("Write DEPLOY_WORKERS as 'user@one user@two=queue,queue'.")
    entries = list(ENTRY.finditer(path.read_text("utf-8-sig")))
    if quoted := [entry["name"] for entry in entries if "${" in (entry["single"] or "")]:
        raise Problem(f"{quoted[0]} has a ${{NAME}} in single quotes, where it is not filled in. Use double quotes.")
    return Target(
        name,
        host,
        _folder(values.get("DEPLOY_FOLDER") or f"airflow-{name}"),
        workers_in(path),
        values.get("DEPLOY_GATEWAY", ""),
        {entry["name"]: entry[0].strip() for entry in entries if entry["name"] not in (None, *OWN)},
    )


def _is_secret(name: str, value: str) -> bool:
    """What stands for a line of the server's .env, as ${NAME}, is none."""
    value = re.sub(r"\$\{\w+(:-)?\}", "", value)
    by_name = settings.ALL[name].secret if name in settings.ALL else SECRET_NAME.search(name)
    return bool((value and by_name) or SECRET_WITHIN.search(value))


def workers_in(path: Path) -> dict[str, str]:
    """Whatever else is in the file, which another release may have accepted."""
    found = map(WORKER.fullmatch, dotenv.read(path)[0].get("DEPLOY_WORKERS", "").split())
    return {worker[1]: worker[2] or "remote" for worker in found if worker}


def _folder(text: str) -> str:
    path = PurePosixPath(text.removeprefix("~/"))
    if path.name in ("", "..") or text.startswith("~") != text.startswith("~/"):
        raise Problem("DEPLOY_FOLDER must be a folder of its own, such as airflow or /srv/airflow.")
    if ":" in text or not text.isprintable():
        raise Problem("Docker cannot mount a folder with a colon or a control character in it. Change DEPLOY_FOLDER.")
    return str(path) if path.is_absolute() else f"./{path}"
