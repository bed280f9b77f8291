"""A deployment of release 0.1, which was a copy of the whole project and has no manifest. These files stand in."""

import re
from pathlib import Path

from stackctl import defaults, locking
from stackctl.scaffold.deployment import Manifest, digest

HERE = Path(__file__).parent
NAME = "airflow-stack"  # digests.txt is of a deployment with this name.
NAMED = ("docker-compose.yml", "remote-worker/docker-compose.yml", ".env.example", "README.md")
CODE = ("plugins/stackkit", "plugins/stackops", "scripts/stackctl")  # Anything left in these would hide the package.
CARRIED_OVER = ("config/airflow.env", "requirements/airflow.in")


def is_checkout(root: Path) -> bool:
    return (root / "scripts/stackctl").is_dir() and (root / "tests/unit/test_packaging.py").exists()


def manifest(root: Path) -> Manifest:
    chosen = defaults.chosen_at_init(root)
    name = chosen.get("IMAGE_PREFIX", NAME)
    digests = {path: each for path, *each in map(str.split, (HERE / "digests.txt").read_text().splitlines())}
    for path in (path for path in NAMED if (root / path).is_file()):
        content = (root / path).read_bytes()
        renamed = re.sub(
            rb"(IMAGE_PREFIX:-|IMAGE_PREFIX=|\A# )" + re.escape(name.encode()), rb"\g<1>" + NAME.encode(), content
        )
        if digest(renamed) in digests[path]:
            digests[path].append(digest(content))
    return Manifest("0.1.0", name, samples=chosen.get("SFTP_STANDIN") != "0", digests=digests)


def owners_lines(path: str, text: str) -> list[str]:
    """What the owner added to one of CARRIED_OVER or changed in it, comments included."""
    ours = set((HERE / Path(path).name).read_text().splitlines())
    lines = [line for line in text.splitlines() if line.strip() and line.rstrip() not in ours]
    return [line.replace("stackops.celery.private.", "stackops.airflow_compat.coordinator.") for line in lines]


def removed_lines(path: str, text: str) -> list[str]:
    """The settings or packages of ours that the owner took out."""

    def name(line: str) -> str:
        return re.split(r"[^\w.-]", line)[0]

    present = set(map(name, locking.requirements(text)))
    return [
        name(line) for line in locking.requirements((HERE / Path(path).name).read_text()) if name(line) not in present
    ]
