"""The file .env. The two Composes read it differently, so whatever reaches a task is read here, in one way."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stackkit.settings import ALL, SettingError

ENTRY = re.compile(
    r"""[ \t]*(?:export[ \t]+)?(?P<name>\w[\w.-]*)[ \t]*=
        (?:[ \t]*(?:"(?P<double>(?:\\[\s\S]|[^"\\])*)"|'(?P<single>(?:\\'|[^'])*)'|(?P<bare>[^"'\s].*?|))
           (?:[ \t]+\#.*)?[ \t]*$
         | (?P<broken>.*))
      | (?P<other>.+)""",
    re.VERBOSE | re.MULTILINE,
)
REFERENCE = r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}"
ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\", "$": "$"}
FOR_AIRFLOW = ("AIRFLOW_CONN_", "AIRFLOW_VAR_")
OF_THE_TOOLS = ("COMPOSE_", "DOCKER_", "BUILDKIT_", "BUILDX_")
# The stack sets these in its containers, or they belong in another file.
RESERVED = re.compile(r"(AIRFLOW__|STACK_|_PIP_).*|AIRFLOW_(HOME|CONFIG)|HOME|HOSTNAME|LANG|PATH|PYTHONPATH")
# Airflow's own connections to Postgres and Redis would heed these. A host, a login or a database they name themselves.
OF_THE_DRIVERS = re.compile(
    r"PG(SSL|GSS|REQUIRE|CHANNEL|TARGET|OPTIONS|HOSTADDR|SERVICE$).*|CELERY_(BROKER|RESULT|CONFIG).*"
)
OF_THE_WAREHOUSE = ("AIRFLOW_CONN_WAREHOUSE", "AIRFLOW_CONN_WAREHOUSE_TEST")


@dataclass
class EnvFile:
    values: dict[str, str] = field(default_factory=dict)
    malformed: list[int] = field(default_factory=list)  # Lines that are neither a setting nor a comment.
    unusable: dict[str, str] = field(default_factory=dict)  # By name, why its value is not what was meant.


@dataclass(frozen=True)
class OwnVariables:
    """What .env holds besides the stack's settings."""

    for_tasks: dict[str, str] = field(default_factory=dict)
    for_compose: dict[str, str] = field(default_factory=dict)  # They go only where a Compose file sends them.


def read(path: Path) -> EnvFile:
    return parse(path.read_text("utf-8-sig") if path.exists() else "")


def parse(text: str) -> EnvFile:
    file = EnvFile()
    for entry in ENTRY.finditer(text):
        name, number = entry["name"], text.count("\n", 0, entry.start()) + 1
        if name and entry["broken"] is None:
            file.unusable.pop(name, None)
            file.values[name] = _value(entry, file)
        elif entry[0].strip() and not entry[0].lstrip().startswith("#"):
            file.malformed.append(number)
            if name:
                file.unusable[name] = f"has quotes that do not match, on line {number}"
    return file


def _value(entry: re.Match[str], file: EnvFile) -> str:
    def replace(match: re.Match[str]) -> str:
        if not match["name"]:
            return ESCAPES.get(match[0][1], match[0])
        if match["name"] not in file.values and match["default"] is None:
            file.unusable[entry["name"]] = "uses a ${NAME} that no earlier line sets. In single quotes, that is text"
            return match[0]
        return file.values.get(match["name"]) or match["default"] or ""

    if entry["single"] is not None:
        return entry["single"].replace("\\'", "'")
    if entry["double"] is not None:
        return re.sub(rf"\\.|{REFERENCE}", replace, entry["double"])
    return re.sub(REFERENCE, replace, entry["bare"])


def line(name: str, value: str) -> str:
    """Written so that `parse` gives the value back."""
    if re.fullmatch(r"[\w./:@,+*-]*", value):
        return f"{name}={value}"
    if not re.search(r"['\\\n\r]", value):
        return f"{name}='{value}'"
    escaped = {character: f"\\{letter}" for letter, character in ESCAPES.items()}
    text = "".join(escaped.get(character, character) for character in value)
    # After a last backslash, Compose 1 would miss the closing quote, and lose the settings on the next lines.
    padding = "${STACK_NOTHING:-}" if value.endswith("\\") else ""
    return f'{name}="{text}{padding}"'


def is_own(name: str) -> bool:
    return not (name in ALL or name.startswith(OF_THE_TOOLS) or RESERVED.fullmatch(name))


def own_variables(file: EnvFile, root: Path) -> OwnVariables:
    """`root` is the deployment's folder. No message shows a value."""
    composes = {name for name in read_by_compose(root, file.values) if not name.startswith(FOR_AIRFLOW)}
    for name, why in file.unusable.items():
        if is_own(name) and name not in composes:
            raise SettingError(f"{name} in .env {why}.")
    own = {name: value for name, value in file.values.items() if is_own(name)}
    for name, value in own.items():
        if name in OF_THE_WAREHOUSE:
            raise SettingError(
                f"{name} in .env would lead tasks away from the database that the stack migrates and backs up. "
                "Name your warehouse in WAREHOUSE_URL, or give this connection another id."
            )
        if OF_THE_DRIVERS.fullmatch(name) and name not in composes:
            raise SettingError(f"{name} in .env would also change how Airflow connects. Put it into your connection.")
        if "\0" in value:
            raise SettingError(f"{name} in .env holds a NUL character, which no environment can.")
    return OwnVariables(
        {name: value for name, value in own.items() if name not in composes},
        {name: value for name, value in own.items() if name in composes},
    )


def read_by_compose(root: Path, values: Mapping[str, str]) -> set[str]:
    """The names that the deployment's Compose files use."""
    paths = [*root.glob("*compose*.y*ml"), *(root / name for name in values.get("COMPOSE_FILE", "").split(":"))]
    text = "\n".join(path.read_text("utf-8") for path in paths if path.is_file())
    return set(re.findall(r"(?<!\$)\$\{?(\w+)", re.sub(r"(?m)^\s*#.*", "", text)))
