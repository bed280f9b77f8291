"""What a change from one commit to another needs, and what going back leaves behind."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import IntEnum
from fnmatch import fnmatchcase
from typing import Any

from stackctl.errors import Problem

CODE = ("dags", "include")
MIGRATION = "dags/*migrations/*.sql"
# Services read these once, as they start.
READ_AT_START = ("plugins/*", "config/*.env", "config/*.py")
# Anything that is not named here may matter to a service, and `stack up` finds out whether it does.
NO_SERVICE_KEEPS = ("dags/*", "include/*", "tests/*", "docs/*", "targets/*", ".git*", "*.md")
ONLY_THE_SERVER_READS = ("docker-compose*.yml", "config/airflow_settings.yaml")
# Ways to a file that lead through /opt/airflow, which is also a task's working folder.
FIXED_PATH = re.compile(
    rb"""(?mx) ^(?!.*__file__) [^\#\n]* (
        AIRFLOW_HOME | (/opt|/usr/local)/airflow (/dags|/include|/?["'])
        | (?<!/\ )["'] (\./)? (dags|include)/ | (searchpath\W*|Path\()["'] (\./)? (dags|include)["']
    )"""
    # `python -c` and `-m` import first from the working folder, where include/ is a link to the current commit.
    rb"""|(python3?["']|sys\.executable),\s*["']-[cm]["']"""
)
IMPORTS_INCLUDE = re.compile(rb"(?m)^\s*(from|import) +include\b")
DEFINES_A_TRIGGER = re.compile(rb"(?m)^class .*Trigger\b")


class Effort(IntEnum):
    SWITCH = 0  # Only the files.
    UP = 1  # Also `stack up`, which replaces the services whose settings differ.
    RESTART = 2  # Airflow stops before the files change.


def effort(written: Iterable[str], removed: Iterable[str]) -> Effort:
    if any(fnmatchcase(path, MIGRATION) for path in written):
        return Effort.RESTART
    changed = {*written, *removed}
    if any(_matches(path, READ_AT_START) for path in changed):
        return Effort.RESTART
    return Effort.SWITCH if all(_matches(path, NO_SERVICE_KEEPS) for path in changed) else Effort.UP


def is_kept_in_memory(changed: Mapping[str, bytes], others: Mapping[str, bytes]) -> bool:
    """A service loads a trigger, and what a plugin imports, only once. `changed` is the code that is new."""
    modules = [content for path, content in changed.items() if fnmatchcase(path, "include/*.py")]
    loaded = (content for path, content in others.items() if _matches(path, READ_AT_START))
    return any(map(DEFINES_A_TRIGGER.search, modules)) or bool(modules and any(map(IMPORTS_INCLUDE.search, loaded)))


def restarts_a_remote_worker(changed: Iterable[str]) -> bool:
    return effort([], [path for path in changed if not _matches(path, ONLY_THE_SERVER_READS)]) > Effort.SWITCH


def _matches(path: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(path, pattern) for pattern in patterns)


def mounting_commits(name: str, compose: str) -> str:
    """A mount stays with the folder that it was made of, so a server mounts the folder that holds every commit's code.

    The image's entrypoint then makes /opt/airflow/dags a link into it.
    """
    compose = re.sub(r"(\.\.?)/(dags|include):/opt/airflow/\2\b(?!/)", r"\1/.deploy/code:/opt/commits/\2", compose)
    if other := re.search(
        r"(?m)^[^#\n]*?((?<![\w./])\./(?:dags|include)(?:/[^\s:]*)?:\S+|source: \./(?:dags|include)\b)", compose
    ):
        raise Problem(
            f"{name} has the mount {other[1]}, which would stay at one commit. "
            "Mount the whole folder, as ./dags:/opt/airflow/dags:ro or ./include:/opt/airflow/include:ro."
        )
    return compose


def versions(lock_file: str, compose: str) -> dict[str, str]:
    """Of all that migrates the metadata database."""
    pins = re.findall(r"(?m)^(apache-airflow(?:-providers-fab)?)==([\w.]+)", lock_file)
    return dict(pins + [("the stack", release) for release in re.findall(r"STACK_VERSION: ([\w.]+)", compose)])


def downgrades(now: dict[str, str], wanted: dict[str, str]) -> list[str]:
    def numbers(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)]

    return [
        f"{name} from {wanted[name]} to {version}"
        for name, version in now.items()
        if numbers(wanted.get(name, version)) < numbers(version)
    ]


def migrations_left(newer: Iterable[str], older: Iterable[str]) -> list[str]:
    return sorted(path for path in set(newer) - set(older) if fnmatchcase(path, MIGRATION))


def runs_in_words(runs: Iterable[dict[str, Any]]) -> list[str]:
    """A line for each DAG, from runs as the REST API gives them."""
    days: dict[str, list[str]] = {}
    for run in (run for run in runs if run["dag_id"] != "smoke"):
        days.setdefault(run["dag_id"], []).append((run["logical_date"] or "")[:10])
    lines = []
    for dag_id, each in sorted(days.items()):
        dated = sorted(set(each) - {""})
        span = f", for {' to '.join(dict.fromkeys((dated[0], dated[-1])))}" if dated else ""
        lines.append(f"{dag_id}: {len(each)} run{'s' * (len(each) != 1)}{span}")
    return lines


def not_yet_read(dags: list[dict[str, Any]], expected: Iterable[str], changed: set[str], since: float) -> set[str]:
    """The DAGs that Airflow does not have from the new files yet. `dags` are as the REST API gives them."""
    files = {dag["dag_id"]: f"dags/{dag['relative_fileloc']}" for dag in dags}
    helpers = changed - set(files.values())
    read = {
        dag["dag_id"] for dag in dags if not (helpers or files[dag["dag_id"]] in changed) or _parse_began(dag) >= since
    }
    return set(expected) - read


def _parse_began(dag: dict[str, Any]) -> float:
    ended = datetime.fromisoformat((dag["last_parsed_time"] or "1970-01-01T00:00:00Z").replace("Z", "+00:00"))
    return ended.timestamp() - (dag["last_parse_duration"] or 0)
