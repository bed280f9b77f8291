"""The files of this release, wherever it runs from: a checkout, an installed package, or a deployment's archive."""

import gzip
import io
import re
import tarfile
from pathlib import Path

Files = dict[str, bytes]  # By path, with forward slashes.

PACKAGES = Path(__file__).resolve().parents[1]
IN_THE_WHEEL = "stackctl/project"
PROJECT = PACKAGES / IN_THE_WHEEL if (PACKAGES / IN_THE_WHEEL).is_dir() else PACKAGES.parent

PARTS = [
    *("CHANGELOG.md", "LICENSE", "README.md", "pyproject.toml", "tools/build_hook.py", "docs"),
    *(".env.example", ".gitattributes", "docker-compose.yml", "Dockerfile", "remote-worker/docker-compose.yml"),
    *("config/defaults.env", "requirements/airflow.in", "requirements/airflow.txt"),
    *("dags/maintenance/smoke_dag.py", "dags/samples", "extras", "standins"),
]
PRIVATE = [".env", "*.override.yml", "*.override.yaml", "*.tar", "*.pem", "*.key"]
CACHE = re.compile(r"__pycache__|\.hypothesis|\..*_cache")


def listing(root: Path, parts: list[str]) -> list[str]:
    everything = [path for part in parts for path in (root / part, *sorted((root / part).rglob("*")))]
    return [
        path.as_posix()
        for path in (each.relative_to(root) for each in everything if each.is_file())
        if not any(map(path.match, PRIVATE)) and not any(map(CACHE.fullmatch, path.parts))
    ]


def files() -> Files:
    """Laid out as in the checkout."""
    code = [name for name in listing(PACKAGES, ["stackctl", "stackkit", "stackops"]) if IN_THE_WHEEL not in name]
    project = {name: (PROJECT / name).read_bytes() for name in listing(PROJECT, PARTS)}
    return project | {f"src/{name}": (PACKAGES / name).read_bytes() for name in code}


def is_checkout(root: Path) -> bool:
    """A clone of the project is a deployment too, which holds the product's source in place of an archive."""
    return (root / "src/stackctl").is_dir()


def is_script(content: bytes) -> bool:
    """Not every installer keeps a file's mode."""
    return content.startswith(b"#!")


def archive(contents: Files) -> bytes:
    """The same files always give the same bytes, so that git sees a change only where there is one."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in sorted(contents.items()):
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755 if is_script(content) else 0o644
            entry.mtime = 1_700_000_000  # Any time will do that a wheel can hold.
            tar.addfile(entry, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)
