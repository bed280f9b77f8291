"""A new deployment: the files of the one that this code is part of, with a name and defaults of its own."""

import os
import re
from pathlib import Path

from stackctl.scaffold import render

SOURCE = Path(__file__).resolve().parents[3]

# As under [tool.hatch.build] in pyproject.toml.
PARTS = [
    *(".dockerignore", ".env.example", ".gitignore", "docker-compose.yml", "Dockerfile", "LICENSE"),
    *("pyproject.toml", "backups/.gitignore", "config", "dags/maintenance", "dags/samples", "docs"),
    *("extras", "plugins", "remote-worker", "requirements", "scripts", "standins", "tests"),
]
PRIVATE = [".env", "*.override.yml", "*.override.yaml", "*.tar", "*.pem", "*.key"]
CACHE = re.compile(r"__pycache__|\.hypothesis|\..*_cache")
# These serve the benchmarks, the package and its manual, or pipelines that stay behind.
NOT_COPIED = [
    "scripts/benchmark",
    "tests/own",
    "tests/pipelines",
    "tests/support/installing.py",
    "tests/unit/test_docs.py",
    "tests/unit/test_packaging.py",
]
SAMPLES = ["dags/samples", "tests/samples"]

WITHOUT_SAMPLES = {"SFTP_STANDIN": "0", "DATABRICKS_STANDIN": "0", "SAMPLE_DATA": "false"}
STANDINS = ("sftp", "sample-data", "databricks")


def files(name: str, *, samples: bool) -> dict[Path, bytes]:
    """The contents of a deployment called `name`, by relative path."""
    found = {path: (SOURCE / path).read_bytes() for path in _paths(NOT_COPIED + ([] if samples else SAMPLES))}
    found[Path("README.md")] = render("deployment.md", name=name).encode()

    compose, example, project = Path("docker-compose.yml"), Path(".env.example"), Path("pyproject.toml")
    compose_files = [path for path in found if path.name == compose.name]  # A remote worker has one too.
    texts = {path: found[path].decode() for path in (*compose_files, example, project)}
    for setting, value in ({"IMAGE_PREFIX": name} | ({} if samples else WITHOUT_SAMPLES)).items():
        for path in compose_files:
            texts[path] = re.sub(rf"\$\{{{setting}:-[^}}]*\}}", f"${{{setting}:-{value}}}", texts[path])
        texts[example] = re.sub(rf"(?m)^# {setting}=.*", f"# {setting}={value}", texts[example])
    if not samples:
        texts[compose] = _behind_a_profile(texts[compose])
    texts[project] = _tools_only(texts[project])

    present = {*found, *(folder for path in found for folder in path.parents)}
    texts |= {path: _unlinked(path, found[path].decode(), present) for path in found if path.suffix == ".md"}
    return found | {path: text.encode() for path, text in texts.items()}


def write(target: Path, contents: dict[Path, bytes]) -> None:
    for path, content in contents.items():
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        # Not every installer keeps a file's mode, so a script is known by its first line.
        (target / path).touch(0o777 if content.startswith(b"#!") else 0o666, exist_ok=False)
        (target / path).write_bytes(content)


def _paths(left_out: list[str]) -> list[Path]:
    everything = [path for part in PARTS for path in (SOURCE / part, *sorted((SOURCE / part).rglob("*")))]
    return [
        path
        for path in (each.relative_to(SOURCE) for each in everything if each.is_file())
        if not any(map(path.is_relative_to, left_out))
        and not any(map(path.match, PRIVATE))
        and not any(map(CACHE.fullmatch, path.parts))
    ]


def _behind_a_profile(compose: str) -> str:
    """Compose builds a service even if it has no replicas, but not if its profile is off."""
    service = rf"(?m)^  (?:{'|'.join(STANDINS)}):\n(?!    profiles:)"
    return re.sub(service, r"\g<0>    profiles: [standins]\n", compose)


def _tools_only(project: str) -> str:
    """A deployment is not a package, and has no benchmarks."""
    tools = re.search(r"(?ms)^\[tool\.(?!hatch).*", project)
    return tools[0].replace(', "benchmarks"', "") if tools else ""


def _unlinked(page: Path, text: str, present: set[Path]) -> str:
    """The page with plain words in place of links to what was not copied."""

    def link(match: re.Match[str]) -> str:
        return match[0] if Path(os.path.normpath(page.parent / match[2])) in present else match[1]

    return re.sub(r"!?\[([^\]]+)\]\(([\w./-]+)(?:#[\w-]*)?\)", link, text)
